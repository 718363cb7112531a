use std::collections::HashSet;

use sre_wire::{RouteId, Routes};

fn route(routes: &mut Routes, path: &str) -> String {
    let id = routes.template(path);
    routes.name(id).to_owned()
}

/// A distinct pronounceable word for each number.
fn word(number: usize) -> String {
    let syllables = ["ko", "mi", "ru", "sa", "te", "no", "pi", "lu", "wa", "zo"];
    let digits = format!("{number:04}").into_bytes();
    digits
        .iter()
        .map(|digit| syllables[usize::from(digit - b'0')])
        .collect()
}

#[test]
fn values_are_templated() {
    for value in [
        "7",
        "-1",
        "2026-01-31",
        "order-17",
        "user1234",
        "10.0.0.1",
        "deadbeefcafe",
        "a1b2",
        "550e8400-e29b-41d4-a716-446655440000",
        "01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "ann@example.org",
        "ann%40example.org",
        "key=secret",
        "sk_live_hQzRkTmWvXpLnBdF",
        "app.3f9a2c.js",
        "é",
        "<b>",
    ] {
        let templated = route(&mut Routes::new(&[], 100), &format!("/users/{value}/cart"));
        assert_eq!(templated, "/users/{id}/cart", "{value}");
    }
}

#[test]
fn real_routes_stay_as_they_are() {
    for path in [
        "",
        "/",
        "/api/v1.2/items",
        "/apis/apps/v1beta1/deployments",
        "/oauth2/callback",
        "/s3/i18n",
        "/.well-known/openid-configuration",
        "/favicon.ico",
        "/items:batchGet",
        "/grpc.health.v1.Health/Check",
        "/shop.CartService/GetCartByUserId",
        "/_cluster/healthz",
        "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    ] {
        assert_eq!(route(&mut Routes::new(&[], 100), path), path);
    }
    assert_eq!(
        route(&mut Routes::new(&[], 100), "//a/b;jsessionid=secret/"),
        "/a/b"
    );
}

#[test]
fn random_tokens_almost_never_pass_for_words() {
    let mut random = fastrand::Rng::with_seed(1);
    let lower = "abcdefghijklmnopqrstuvwxyz";
    let base62 = format!("{lower}{}0123456789", lower.to_uppercase());
    for alphabet in [
        "0123456789abcdef",
        &base62,
        &format!("{base62}-_"),
        &format!("{lower}0123456789"),
    ] {
        let is_kept = |_: &usize| {
            let token: String = (0..22)
                .filter_map(|_| random.choice(alphabet.as_bytes()))
                .map(|&b| char::from(b))
                .collect();
            route(&mut Routes::new(&[], 8), &format!("/{token}")) != "/{id}"
        };
        let kept = (0..10_000).filter(is_kept).count();
        assert!(kept <= 10, "{kept} of {alphabet}");
    }
}

#[test]
fn a_flood_of_words_collapses_and_real_routes_stay_apart() {
    for shape in ["/W", "/users/W", "/users/W/cart", "/W/W", "/api/W/W/W"] {
        let mut routes = Routes::new(&[], 100);
        let before = ["/health", "/api/orders", "/api/v1.2/items"];
        let known = before.map(|path| routes.template(path));
        let flood = (0..20_000).map(|n| routes.template(&shape.replace('W', &word(n % 10_000))));
        let distinct: HashSet<RouteId> = flood.collect();
        // Half of the budget goes to first sightings.
        assert!(distinct.len() <= 55, "{shape}: {}", distinct.len());
        assert_eq!(
            route(&mut routes, &shape.replace('W', "new")),
            shape.replace('W', "{name}")
        );
        assert_eq!(before.map(|path| routes.template(path)), known);
        for after in [
            "/checkout",
            "/api/refunds",
            "/users/me",
            "/admin/jobs/failed",
        ] {
            let last = (0..12).map(|_| route(&mut routes, after)).last();
            assert_eq!(last.unwrap(), after, "{shape}");
        }
    }
}

#[test]
fn the_bound_holds_for_any_paths() {
    for max_routes in [0, 1, 10, 100] {
        let mut random = fastrand::Rng::with_seed(2);
        let mut routes = Routes::new(&[], max_routes);
        let mut distinct = HashSet::from([RouteId::OTHER]);
        for _ in 0..5000 {
            let segments = (0..random.usize(1..20)).map(|_| match random.usize(..9) {
                0 => "/1".to_owned(),
                number => format!("/{}", word(number)),
            });
            distinct.insert(routes.template(&segments.collect::<String>()));
        }
        assert_eq!(distinct.len(), max_routes + 1);
    }
}

#[test]
fn a_lookup_learns_nothing() {
    let mut routes = Routes::new(&[], 4);
    assert!((0..100).all(|n| routes.lookup(&format!("/{}", word(n))) == RouteId::OTHER));
    let known = routes.template("/orders/1");
    assert_eq!(
        (routes.name(known), routes.lookup("/orders/2")),
        ("/orders/{id}", known)
    );
}

#[test]
fn configured_templates_come_first_and_need_no_room() {
    let configured = ["/users/me", "/users/{name}", "/static/*"].map(String::from);
    let mut routes = Routes::new(&configured, 0);
    for (path, expected) in [
        ("/users/me", "/users/me"),
        ("/users/ann/", "/users/{name}"),
        ("/static/a/b.css", "/static/*"),
        ("/users/ann/cart", "{other}"),
    ] {
        assert_eq!(route(&mut routes, path), expected);
    }
}

#[test]
fn missing_routes_have_a_small_budget_of_their_own() {
    let mut routes = Routes::new(&[], 4);
    let gone = routes.template_missing("/gone/1");
    assert_eq!(routes.name(gone), "/gone/{id}");
    let scan = (0..1000).map(|n| routes.template_missing(&format!("/{}", word(n))));
    assert_eq!(scan.filter(|&route| route != RouteId::OTHER).count(), 9);
    assert_eq!(routes.template_missing("/gone/2"), gone);

    let real = routes.template("/orders/1");
    assert_eq!(routes.name(real), "/orders/{id}");
    assert_eq!(routes.template_missing("/orders/2"), real);
    assert_eq!(routes.template("/gone/3"), gone);
}

#[test]
fn only_chosen_parameters_tell_routes_apart_and_a_flood_of_values_is_bounded() {
    let parameters = vec!["action".to_owned(), "s".to_owned()];
    let mut routes = Routes::new(&["/users/{name}".to_owned()], 8).with_parameters(parameters);
    let mut name = |path: &str| {
        let route = routes.template(path);
        let route = routes.refine(route, path);
        routes.name(route).to_owned()
    };
    assert_eq!(name("/index.php?token=hush&to=/a/b"), "/index.php");
    assert_eq!(
        name("/index.php?token=hush&action=history"),
        "/index.php?action=history"
    );
    assert_eq!(
        name("/?s=a%40b.example&action=find"),
        "/?action=find&s={id}"
    );
    let words = (b'a'..=b'z').map(|letter| name(&format!("/?s=word{}", letter as char)));
    let seen = std::collections::BTreeSet::from_iter(words);
    assert_eq!(
        Vec::from_iter(seen),
        ["/?s=worda", "/?s=wordb", "/?s={name}"]
    );
    assert_eq!(
        name("/index.php?action=history"),
        "/index.php?action=history"
    );

    assert_eq!(
        routes.spelled_out("/rare/17?s=word&token=hush"),
        "/rare/{id}?s=word"
    );
    assert_eq!(routes.spelled_out("/users/ann"), "/users/{name}");
}
