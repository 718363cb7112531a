//! What the probe can and can't read of a service.

use sre_capture::{RouteTraffic, ServiceLoad};

use crate::config::{Protocol, Service};

const UNIX: &str = "Requests on its Unix socket are not counted: only its callers and its queue are seen. \
    To count them, leave out probe.cgroup on a kernel with BTF and fentry, or have its clients connect over TCP";
const OPAQUE: &str = "Its traffic is encrypted or in an unknown protocol, so it is timed and no errors are seen. \
    For HTTPS through OpenSSL or Go, set protocol = \"https\"";
const SKIMMED: &str = "It is past the probe's budget, so some requests are only counted and timed, and its errors are a sample. \
    To read them all, raise probe.max_cpu or its max_overhead";

#[derive(Default)]
pub struct Visibility {
    /// What its traffic was last recognised as.
    pub spoken: Option<Protocol>,
    /// What can't be seen, and the remedy.
    pub hidden: Option<&'static str>,
}

impl Visibility {
    /// A scanner's bytes don't undo what has been recognised.
    pub fn hear(&mut self, route: &RouteTraffic) {
        if route.is_skimmed {
            return;
        }
        self.spoken = self
            .spoken
            .filter(|&it| it != Protocol::Tcp)
            .or(Some(route.spoken));
    }

    pub fn update(&mut self, service: &Service, load: &ServiceLoad) {
        let is_opaque =
            self.spoken == Some(Protocol::Tcp) && service.protocol != Some(Protocol::Tcp);
        // Clients that connect for each request are missed by some looks.
        let is_unread = load.unread && service.place.address.is_some() || self.hidden == Some(UNIX);
        let flaws = [
            (is_unread, UNIX),
            (load.read_share < 1.0, SKIMMED),
            (is_opaque, OPAQUE),
        ];
        let hidden = flaws
            .into_iter()
            .find_map(|(holds, text)| holds.then_some(text));
        if let Some(news) = hidden.filter(|_| hidden != self.hidden) {
            tracing::info!(service = service.name, "{news}");
        }
        self.hidden = hidden;
    }

    pub fn protocol(&self, service: &Service) -> Protocol {
        let spoken = self
            .spoken
            .filter(|_| service.wire_protocol() == Protocol::Auto);
        match spoken {
            Some(Protocol::Grpc) => Protocol::Http,
            spoken => spoken.unwrap_or(service.protocol()),
        }
    }
}
