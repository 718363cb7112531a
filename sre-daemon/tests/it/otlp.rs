//! The export by OpenTelemetry's protocol, to a stand-in for a hosted receiver.

use axum::http::StatusCode;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;

use crate::fixture::{Mock, TOKEN, free_address, reply, until};
use crate::site::Site;

fn text<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match &attributes
        .iter()
        .find(|it| it.key == key)?
        .value
        .as_ref()?
        .value
    {
        Some(Value::StringValue(text)) => Some(text),
        _ => None,
    }
}

/// The count in a histogram of the latest export, over the points that have this attribute.
fn counted(receiver: &Mock, service: &str, name: &str, (key, value): (&str, &str)) -> Option<u64> {
    let export = ExportMetricsServiceRequest::decode(receiver.calls().pop()?.bytes).unwrap();
    let own = export.resource_metrics.into_iter().find(|it| {
        let attributes = &it.resource.as_ref().unwrap().attributes;
        text(attributes, "service.name") == Some(service) && text(attributes, "team") == Some("a b")
    })?;
    match &own.scope_metrics[0]
        .metrics
        .iter()
        .find(|it| it.name == name)?
        .data
    {
        Some(Data::Histogram(histogram)) => {
            let points = histogram
                .data_points
                .iter()
                .filter(|it| text(&it.attributes, key) == Some(value));
            Some(points.map(|it| it.count).sum())
        }
        _ => None,
    }
}

#[tokio::test]
async fn every_request_arrives_through_refusals_and_silence_and_what_is_dropped_is_counted() {
    let partial = ExportMetricsServiceResponse {
        partial_success: Some(ExportMetricsPartialSuccess {
            rejected_data_points: 1000,
            error_message: "no".into(),
        }),
    };
    let busy = || reply((StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]));
    let metrics = Mock::start([reply(partial.encode_to_vec()), busy(), None]).await;
    let logs = Mock::start([busy()]).await;
    let (mut site, front, back) = (Site::new(), free_address(), free_address());
    let tables = site.app("back", back, None).await + &site.app("front", front, Some(back)).await;
    site.daemon.environment.extend([
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("http://{}/", metrics.address),
        ),
        (
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT",
            format!("http://{}/own", logs.address),
        ),
        (
            "OTEL_EXPORTER_OTLP_HEADERS",
            "authorization=Bearer%20key".into(),
        ),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "1000".into()),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=a%20b".into()),
    ]);
    site.watch(&format!("{tables}[otlp]\ninterval = '1s'"))
        .await;
    site.service("front", |it| it["limits"][0].is_object())
        .await;
    assert!(site.sh(&format!(
        "for _ in $(seq 20); do curl -s --noproxy '*' {front}/ >/dev/null; done"
    )));
    until("all requests and calls", async || {
        let requests = counted(
            &metrics,
            "front",
            "http.server.request.duration",
            ("http.request.method", "GET"),
        );
        let calls = counted(
            &metrics,
            "front",
            "sre.client.duration",
            ("peer.service", "back"),
        );
        (metrics.calls().len() > 3 && [requests, calls] == [Some(20); 2]).then_some(())
    })
    .await;
    let call = metrics.calls().pop().unwrap();
    let headers = ["authorization", "content-type"].map(|it| call.headers[it].to_str().unwrap());
    assert_eq!(
        (&*call.path, headers),
        ("/v1/metrics", ["Bearer key", "application/x-protobuf"])
    );
    let own = site.daemon.text("/metrics").await;
    let dropped = own
        .lines()
        .find_map(|it| it.strip_prefix("sre_otlp_dropped_total{signal=\"metrics\"} "));
    assert!(
        dropped.unwrap().parse::<u64>().unwrap() > 1000,
        "{dropped:?}"
    );

    site.control("kill", "back");
    site.daemon
        .post("/services/front/deployed", TOKEN, &().into())
        .await;
    until("an incident and a change", async || {
        let taken = logs
            .calls()
            .into_iter()
            .skip(1)
            .filter(|it| it.path == "/own");
        let resources = taken.flat_map(|it| {
            ExportLogsServiceRequest::decode(it.bytes)
                .unwrap()
                .resource_logs
        });
        let records = resources.flat_map(|mut it| it.scope_logs.remove(0).log_records);
        let events = Vec::from_iter(records.map(|it| it.event_name));
        ["sre.incident", "sre.change"]
            .iter()
            .all(|it| events.contains(&it.to_string()))
            .then_some(())
    })
    .await;
    assert_eq!(logs.calls()[0].bytes, logs.calls()[1].bytes);
}
