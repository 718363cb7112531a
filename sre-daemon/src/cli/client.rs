//! Talks to the daemon that runs on this host.

use anyhow::{anyhow, bail};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sre_store::Contact;

use crate::api::model::Refusal;
use crate::config::Config;
use crate::support::outbound;

pub struct Client {
    http: reqwest::Client,
    contact: Contact,
}

impl Client {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        Ok(Self {
            http: outbound::client().no_proxy().build()?,
            contact: Contact::read(&config.data_dir)?,
        })
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            http: self.http.clone(),
            contact: Contact {
                address: self.contact.address,
                token: token.into(),
            },
        }
    }

    /// The dashboard, signed in. It reads a plus sign as itself, since base64 has them.
    pub fn link(&self) -> anyhow::Result<String> {
        let Contact { address, token } = &self.contact;
        let fragment = serde_urlencoded::to_string([("token", token)])?;
        Ok(format!(
            "http://{address}/#{}",
            fragment.replace('+', "%20")
        ))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        Ok(self
            .send(self.request(Method::GET, path))
            .await?
            .json()
            .await?)
    }

    pub async fn post(&self, path: &str, body: &impl Serialize) -> anyhow::Result<Response> {
        self.send(self.request(Method::POST, path).json(body)).await
    }

    pub async fn delete(&self, path: &str) -> anyhow::Result<Response> {
        self.send(self.request(Method::DELETE, path)).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("http://{}{path}", self.contact.address))
            .bearer_auth(&self.contact.token)
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.send().await.map_err(|error| {
            anyhow!(
                "cannot reach the daemon at {}; is it running? {}",
                self.contact.address,
                outbound::describe(error)
            )
        })?;
        if !response.status().is_success() {
            bail!(response.json::<Refusal>().await?.error);
        }
        Ok(response)
    }
}
