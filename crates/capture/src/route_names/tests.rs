use std::collections::BTreeSet;
use std::net::IpAddr;

use sre_model::Latency;
use sre_wire::{Outcome, Protocol, Routes};

use super::*;
use crate::{ClientTraffic, ServiceLoad, SlowRequest};

fn asked(route: &str, client: u8, status: u16) -> RouteTraffic {
    let mut duration = Latency::default();
    duration.record(Duration::from_millis(5));
    RouteTraffic {
        service: "web".into(),
        spoken: Protocol::Http,
        method: "GET",
        route: route.into(),
        status,
        outcome: [Outcome::Ok, Outcome::Error][usize::from(status >= 500)],
        error: "",
        intended: false,
        is_skimmed: false,
        is_declared: false,
        sole_client: Some(IpAddr::from([127, 0, 0, client])),
        first_byte: duration.clone(),
        duration,
    }
}

/// Each row is one request, and among the slowest. Returns every name that is shown.
fn tick(names: &mut RouteNames, second: u64, routes: Vec<RouteTraffic>) -> BTreeSet<String> {
    let sent = routes.len() as u64;
    let load = |service: &String| {
        let (mut load, mut clients) = (ServiceLoad::default(), HashMap::default());
        for row in routes.iter().filter(|it| it.service == *service) {
            *clients.entry(row.sole_client).or_default() += 1;
            load.slowest
                .extend(row.route.starts_with('/').then(|| SlowRequest {
                    method: row.method,
                    template: row.route.clone(),
                    status: row.status,
                    wait: Duration::ZERO,
                }));
        }
        let client = |(address, requests)| ClientTraffic {
            address,
            requests,
            ..Default::default()
        };
        (load.service, load.clients) = (service.clone(), clients.into_iter().map(client).collect());
        load
    };
    let services = BTreeSet::from_iter(routes.iter().map(|it| &it.service));
    let services = services.into_iter().map(load).collect();
    let mut traffic = Traffic {
        services,
        routes,
        ..Traffic::default()
    };
    names.clean(&mut traffic, Duration::from_secs(second));
    assert_eq!(
        traffic
            .routes
            .iter()
            .map(|it| it.duration.count())
            .sum::<u64>(),
        sent
    );
    let slowest = traffic.services.into_iter().flat_map(|it| it.slowest);
    let routes = traffic.routes.into_iter().map(|it| it.route);
    routes.chain(slowest.map(|it| it.template)).collect()
}

#[test]
fn a_word_is_shown_once_it_has_proved_to_be_a_route() {
    let proven_at = |rows: &dyn Fn(u64) -> Vec<RouteTraffic>| {
        let mut names = RouteNames::default();
        (0..600).find(|&second| tick(&mut names, second, rows(second)).contains("/api/ledger"))
    };
    let ledger = |client, status| asked("/api/ledger", client, status);
    let others = [asked("/", 2, 200), asked("/", 3, 200)];
    assert_eq!(proven_at(&|_| vec![ledger(1, 200)]), Some(9));
    assert_eq!(
        proven_at(&|second| vec![ledger(second as u8, 500)]),
        Some(9)
    );
    assert_eq!(proven_at(&|_| vec![ledger(1, 500)]), Some(270));
    assert_eq!(
        proven_at(&|_| [&others[..], &[ledger(1, 200)]].concat()),
        Some(270)
    );
    assert_eq!(proven_at(&|second| vec![ledger(second as u8, 404)]), None);
    let declared = RouteTraffic {
        is_declared: true,
        ..ledger(1, 200)
    };
    assert_eq!(proven_at(&|_| vec![declared.clone()]), Some(0));
}

#[test]
fn no_secret_that_is_planted_in_a_path_is_shown() {
    const PATHS: [&str; 7] = [
        "/S",
        "/reset/S",
        "/S/ledger",
        "/bot12:S/send",
        "/users/S@example.org",
        "/ledger?key=S",
        "/ledger;S/S.pdf",
    ];
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut names, mut routes, mut shown) = (
            RouteNames::default(),
            Routes::new(&[], 100),
            BTreeSet::new(),
        );
        // Its client asks a few times if it is served, and keeps trying if it is not.
        let mut planted = Vec::from_iter((1..6).map(|client| {
            let secret = format!("{}zqa{}", random.lowercase(), random.lowercase());
            let path = PATHS[random.usize(..PATHS.len())].replace('S', &secret);
            let status = [200, 302, 401, 404, 500][random.usize(..5)];
            let seconds = if status < 400 { random.u64(1..10) } else { 120 };
            (path, client, status, seconds)
        }));
        planted.extend((10..12).map(|client| ("/ledger".into(), client, 200, 120)));
        for second in 0..120 {
            let rows =
                planted
                    .iter()
                    .filter(|it| second < it.3)
                    .map(|(path, client, status, _)| {
                        let route = routes.template(path);
                        asked(routes.name(route), *client, *status)
                    });
            shown.extend(tick(&mut names, second, rows.collect()));
        }
        assert!(
            shown.contains("/ledger") && !shown.iter().any(|it| it.contains("zq")),
            "seed {seed}: {shown:?}"
        );
    }
}

#[test]
fn the_host_has_room_for_only_so_many_routes_and_each_service_for_some() {
    let statements = |service: &str, count: usize| {
        Vec::from_iter((0..count).map(|table| RouteTraffic {
            service: service.into(),
            ..asked(&format!("SELECT * FROM {service}_{table}"), 1, 0)
        }))
    };
    let mut names = RouteNames::default();
    assert_eq!(
        tick(&mut names, 0, statements("first", 3000)).len(),
        MAX_ROUTES + 1
    );
    assert_eq!(
        tick(&mut names, 1, statements("second", 50)).len(),
        ROUTES_OF_EACH + 1
    );
    assert_eq!(
        tick(&mut names, IDLE.as_secs(), statements("second", 50)).len(),
        50
    );
}
