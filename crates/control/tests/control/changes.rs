//! A change that sends calls astray is judged by the harm to the service that was changed.

use sre_control::Input;
use sre_model::{Action, Call};

use crate::simulation::{World, figures, rules, serving, with};

/// The orders after `web` is changed, and this many of its requests fail at a new address.
fn orders_with(served: u64, failed: u64) -> Vec<(Action, String)> {
    let mut world = World::new(with(rules(&["web"]), |it| {
        it.remedies.extend([Action::Rollback])
    }));
    let change = Input::Changed("web".into(), "its configuration changed".into());
    world.input(change).unwrap();
    let mut sample = serving(&[(served, false, 10), (failed, true, 10)]);
    let call = Call {
        figures: figures(&[(failed, true, 0)]),
        ..Call::default()
    };
    sample.calls.insert("127.0.0.1:9001".into(), call);
    world.given.insert("web", sample);
    world.pass(14);
    assert_eq!(world.incidents[&1].root_cause, "web");
    let orders = world.orders.into_iter();
    orders.map(|(_, it)| (it.action, it.target)).collect()
}

#[test]
fn a_wrong_upstream_is_rolled_back_unless_the_usual_requests_are_still_served() {
    assert_eq!(orders_with(4, 16), [(Action::Rollback, "web".into())]);
    assert_eq!(orders_with(20, 16), []);
}
