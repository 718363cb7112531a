//! Replaces a container by one like it, from an earlier image.
//!
//! The new one is made before the old one is touched, and the old one goes only once the new one has
//! started. Their names say how far it has come, so [`swap`] can take it up at any step.

use anyhow::{Context, ensure};
use bollard::Docker;
use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum, EndpointSettings,
    HostConfig, ImageConfig, MountPoint, NetworkConnectRequest, NetworkingConfig,
};
use bollard::query_parameters::{
    CreateContainerOptions, InspectImageOptions, RemoveContainerOptions, RenameContainerOptions,
};

use super::inspect;

/// The new container while it is being put together, once it is whole, and the old one once it has given way.
const DRAFT: &str = ".sre-draft";
const NEXT: &str = ".sre-next";
const LAST: &str = ".sre-last";

pub async fn prepare(
    client: &Docker,
    name: &str,
    old: ContainerInspectResponse,
    image: &str,
) -> anyhow::Result<()> {
    let present = client.inspect_image(
        old.image.as_deref().unwrap_or_default(),
        None::<InspectImageOptions>,
    );
    let defaults = present.await?.config.unwrap_or_default();
    let (body, further_networks) = copy_of(old, &defaults, image)?;
    let draft = name.to_owned() + DRAFT;
    remove(client, &draft).await?;
    let options = CreateContainerOptions {
        name: Some(draft.clone()),
        ..CreateContainerOptions::default()
    };
    let made = async {
        client.create_container(Some(options), body).await?;
        for (network, endpoint) in further_networks {
            let request = NetworkConnectRequest {
                container: draft.clone(),
                endpoint_config: Some(endpoint),
            };
            client.connect_network(&network, request).await?;
        }
        rename(client, &draft, &(name.to_owned() + NEXT)).await
    };
    let made = made
        .await
        .context("cannot make a container of the earlier image");
    made.and(remove(client, &draft).await)
}

pub async fn swap(client: &Docker, name: &str) -> anyhow::Result<()> {
    let [draft, next, last] = [DRAFT, NEXT, LAST].map(|it| name.to_owned() + it);
    let exists = async |name: &str| anyhow::Ok(inspect(client, name).await?.is_some());
    remove(client, &draft).await?;
    let started = async {
        if exists(&next).await? {
            if exists(name).await? {
                client.stop_container(name, None).await?;
                // One that was run with `--rm` is going, or gone.
                match inspect(client, name)
                    .await?
                    .and_then(|it| it.host_config?.auto_remove)
                {
                    Some(true) => remove(client, name).await.or(anyhow::Ok(()))?,
                    _ if exists(name).await? => rename(client, name, &last).await?,
                    _ => {}
                }
            }
            rename(client, &next, name).await?;
        }
        let status = inspect(client, name).await?.and_then(|it| it.state?.status);
        ensure!(
            status == Some(ContainerStateStatusEnum::CREATED) || exists(&last).await?,
            "it was cut short before it had changed anything, or after its last step"
        );
        client.start_container(name, None).await?;
        anyhow::Ok(())
    };
    let Err(error) = started.await else {
        return remove(client, &last).await;
    };
    let had_begun = exists(&next).await? || exists(&last).await?;
    if exists(&last).await? {
        remove(client, name).await?;
        rename(client, &last, name).await?;
    }
    if had_begun && exists(name).await? {
        remove(client, &next).await?;
        client.start_container(name, None).await?;
        return Err(error.context("the container is back as it was"));
    }
    Err(error)
}

async fn rename(client: &Docker, from: &str, to: &str) -> anyhow::Result<()> {
    Ok(client
        .rename_container(from, RenameContainerOptions { name: to.into() })
        .await?)
}

/// Its volumes stay.
async fn remove(client: &Docker, name: &str) -> anyhow::Result<()> {
    let options = RemoveContainerOptions {
        force: true,
        ..RemoveContainerOptions::default()
    };
    if inspect(client, name).await?.is_some() {
        client.remove_container(name, Some(options)).await?;
    }
    Ok(())
}

/// An engine shows a container's settings mixed with its image's `defaults`. Those are left out, so that
/// the earlier image's own apply. Older engines take only one network as they make a container.
fn copy_of(
    old: ContainerInspectResponse,
    defaults: &ImageConfig,
    image: &str,
) -> anyhow::Result<(ContainerCreateBody, Vec<(String, EndpointSettings)>)> {
    let mut body: ContainerCreateBody = serde_json::from_value(serde_json::to_value(old.config)?)?;
    let id = old.id.unwrap_or_default();
    let is_its_id = |name: &String| name.len() >= 12 && id.starts_with(name);
    fn unless<T: PartialEq>(own: &mut Option<T>, default: &Option<T>) {
        own.take_if(|it| Some(&*it) == default.as_ref());
    }
    // With an entrypoint of the user's, the image's command would not apply.
    let [own, default] =
        [&body.entrypoint, &defaults.entrypoint].map(|it| it.as_deref().unwrap_or_default());
    if own == default {
        body.entrypoint = None;
        unless(&mut body.cmd, &defaults.cmd);
    }
    unless(&mut body.user, &defaults.user);
    unless(&mut body.working_dir, &defaults.working_dir);
    unless(&mut body.healthcheck, &defaults.healthcheck);
    unless(&mut body.stop_signal, &defaults.stop_signal);
    let is_own = |it: &String| {
        !defaults.env.iter().flatten().any(|default| default == it)
            && !it
                .strip_prefix("HOSTNAME=")
                .is_some_and(|it| is_its_id(&it.into()))
    };
    body.env.iter_mut().for_each(|it| it.retain(is_own));
    // Compose knows its containers by labels that it also puts on the images that it builds.
    let is_own = |key: &String, value: &mut String| {
        key.starts_with("com.docker.compose.")
            || defaults.labels.as_ref().and_then(|it| it.get(key)) != Some(value)
    };
    body.labels.iter_mut().for_each(|it| it.retain(is_own));
    body.hostname.take_if(|it| is_its_id(it));

    let mut host = old.host_config.unwrap_or_default();
    // Podman shows `RLIMIT_NOFILE`, and takes only `nofile`.
    let limits = host
        .ulimits
        .iter_mut()
        .flatten()
        .flat_map(|it| &mut it.name);
    limits.for_each(|name| *name = name.trim_start_matches("RLIMIT_").to_lowercase());
    // cgroup v2 has no such setting. Podman shows 0 for it, and could not start a container with that.
    host.memory_swappiness = None;
    keep_volumes(&mut host, old.mounts.unwrap_or_default());
    let mode = host.network_mode.clone().unwrap_or_default();
    if mode.starts_with("container:") {
        (body.hostname, body.exposed_ports) = (None, None);
    }
    let networks = old
        .network_settings
        .and_then(|it| it.networks)
        .unwrap_or_default();
    let mut networks = Vec::from_iter(networks.into_iter().map(|(name, it)| {
        let is_first = name == mode
            || it.network_id.as_ref() == Some(&mode)
            || name == "bridge" && mode == "default";
        let endpoint = EndpointSettings {
            aliases: it
                .aliases
                .map(|all| all.into_iter().filter(|it| !is_its_id(it)).collect()),
            ipam_config: it.ipam_config,
            links: it.links,
            driver_opts: it.driver_opts,
            gw_priority: it.gw_priority,
            ..EndpointSettings::default()
        };
        (is_first, name, endpoint)
    }));
    networks.sort_by_key(|it| it.0);
    let mut networks = Vec::from_iter(networks.into_iter().map(|it| (it.1, it.2)));
    let first = networks
        .pop()
        .filter(|_| !matches!(&*mode, "host" | "none"));
    body.networking_config = first.map(|it| NetworkingConfig {
        endpoints_config: Some([it].into()),
    });
    (body.image, body.host_config) = (Some(image.into()), Some(host));
    Ok((body, networks))
}

/// A volume that has no name in the settings would be made anew, and be empty.
fn keep_volumes(host: &mut HostConfig, mounted: Vec<MountPoint>) {
    for mount in mounted {
        let (Some(volume), Some(target)) =
            (mount.name.filter(|it| !it.is_empty()), mount.destination)
        else {
            continue;
        };
        let is_there = |path: &str| path.trim_end_matches('/') == target.trim_end_matches('/');
        let binds = host.binds.get_or_insert_default();
        match host
            .mounts
            .iter_mut()
            .flatten()
            .find(|it| it.target.as_deref().is_some_and(is_there))
        {
            Some(declared) => declared.source = Some(volume),
            None if binds
                .iter()
                .any(|it| it.split(':').nth(1).is_some_and(is_there)) => {}
            None if mount.rw == Some(false) => binds.push(format!("{volume}:{target}:ro")),
            None => binds.push(format!("{volume}:{target}")),
        }
    }
}
