//! Restarts, reloads and rollbacks, by whatever runs the service.

use sre_control::Means;
use sre_model::{Action, Failure, Order};

use super::runner::{self, Task};
use super::{Target, failed};
use crate::config::{Handle, Service, command};
use crate::inventory::Inventory;
use crate::runtimes::command::Command;
use crate::runtimes::owned::Owned;
use crate::runtimes::render::Render;
use crate::runtimes::{Answer, Job, Runtime, State};

pub fn means(action: Action, service: &Service, inventory: &Inventory) -> Option<Means> {
    let (name, verb) = (&service.name, action.name());
    let Some(handle) = service.remedies.handle(action) else {
        let is_own = action == Action::Restart && service.is_owned();
        return is_own
            .then(|| Means::built_in(format!("stop {name} with SIGTERM, and start it again")));
    };
    let workload = inventory.runtimes.latest(handle).workload;
    let means = match handle {
        Handle::Command(words) => Means::command(command::shown(words)),
        Handle::Systemd(unit) => Means::command(format!("systemctl {verb} {unit}")),
        Handle::Container(name) if action == Action::Rollback => Means {
            takes_image: true,
            ..Means::built_in(format!(
                "replace the container {name} by one from the image that last worked"
            ))
        },
        Handle::Container(name) => Means::built_in(format!("restart the container {name}")),
        Handle::Supervisord { program, .. } => {
            Means::command(format!("supervisorctl restart {program}"))
        }
        Handle::Render(id) => Means::built_in(format!("ask Render to restart {id}")),
    };
    Some(Means {
        disturbs: (workload.filter(|_| action == Action::Restart))
            .map_or_else(Vec::new, |it| it.dependents.clone()),
        ..means
    })
}

pub async fn run(order: &Order, target: &Target<'_>) -> Result<(), Failure> {
    let (service, config) = (target.service, &*target.inventory.config);
    match service.remedies.handle(order.action) {
        Some(Handle::Command(words)) => by_command(words, order, target).await,
        Some(Handle::Render(id)) => {
            (Render(config).carry_out(&job(order, id, target)).await).map_err(failed)
        }
        Some(handle) => by_request(handle, order, target).await,
        None if order.action == Action::Restart && service.is_owned() => {
            let job = job(order, &service.name, target);
            (Owned { config, service }.carry_out(&job).await).map_err(failed)
        }
        None => Err(Failure::Declined("it is no longer configured".into())),
    }
}

pub async fn by_command(
    words: &[String],
    order: &Order,
    target: &Target<'_>,
) -> Result<(), Failure> {
    let command = Command::new(words, target.service);
    let task = Task::Command(command, job(order, &order.target, target));
    runner::run(task, target.incident, target).await
}

/// Someone may have laid a hand on it since policy decided.
async fn by_request(handle: &Handle, order: &Order, target: &Target<'_>) -> Result<(), Failure> {
    let runtimes = &target.inventory.runtimes;
    let declined = |why| Err(Failure::Declined(why));
    let workload = match runtimes.latest(handle) {
        Answer {
            trouble: Some(why), ..
        } => return declined(why),
        Answer {
            workload: Some(it), ..
        } => it,
        _ => return declined(Answer::missing(handle)),
    };
    let name = &workload.own_name;
    if workload.state.is_deliberate() {
        return declined(format!("{name} was stopped on purpose"));
    }
    if workload.state == State::Starting
        && workload.main_pid.is_some()
        && order.action != Action::Rollback
    {
        return declined(format!("{name} is starting"));
    }
    let task = Task::Request(workload.api.clone(), job(order, name, target));
    (runtimes.act_on(&workload, runner::run(task, &[], target))).await
}

fn job(order: &Order, name: &str, target: &Target<'_>) -> Job {
    Job {
        action: order.action,
        name: name.into(),
        image: order.image.clone(),
        timeout: target.inventory.config.policy.action_timeout,
    }
}
