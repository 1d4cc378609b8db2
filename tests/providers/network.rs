//! Proxies and certificates, which come from the team's environment.

use std::{io, net::SocketAddr, sync::Arc};

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs},
    server::TlsStream,
};
use triggerfish_team::{
    environment::Environment,
    provider::Providers,
    spec::{Api, ModelSpec},
};

use crate::{caller::*, server::*};

fn caller_with(spec: &ModelSpec, variable: &str, value: &str) -> Caller {
    Caller::among(&Providers::default(), spec, &Environment::from_iter([("LAB_KEY", KEY), (variable, value)]))
}

#[tokio::test]
async fn a_proxy_is_used_with_its_password_but_not_for_loopback() {
    let [proxy, direct] = [(); 2].map(|()| Server::start(Api::OpenaiChat, |_| say("Yes.").into()));
    let (proxy, direct) = (proxy.await, direct.await);
    let address = format!("http://user:pass@127.0.0.1:{}", proxy.port);
    let mut spec = spec(&direct, "plain");
    caller_with(&spec, "HTTP_PROXY", &address).step().await;
    assert_eq!((direct.requests().len(), proxy.requests().len()), (1, 0));

    // The proxy answers in this name's place.
    spec.provider.base_url = "http://models.invalid/v1".parse().unwrap();
    caller_with(&spec, "HTTP_PROXY", &address).step().await;
    let request = &proxy.requests()[0];
    assert_eq!(request.uri, "http://models.invalid/v1/chat/completions");
    assert_eq!(request.headers["proxy-authorization"], "Basic dXNlcjpwYXNz");
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

#[tokio::test]
async fn a_private_certificate_is_trusted_only_once_it_is_named() {
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let key = own.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key);
    let listener = Tls(TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(config.unwrap()).into());
    let server = Server::on(listener, Api::OpenaiChat, |_| say("Yes.").into());
    let mut spec = spec(&server, "plain");
    spec.provider.base_url.set_scheme("https").unwrap();

    let folder = tempfile::tempdir().unwrap();
    let trusting = |pem: String| {
        let path = folder.path().join("ca.pem");
        std::fs::write(&path, pem).unwrap();
        caller_with(&spec, "SSL_CERT_FILE", path.to_str().unwrap())
    };
    assert_has(&trusting(other.cert.pem()).failure().await, &["certificate", "set SSL_CERT_FILE"]);
    assert_has(&trusting("no certificate".into()).failure().await, &["lead to no PEM certificate"]);
    assert!(server.requests().is_empty());
    assert_eq!(trusting(own.cert.pem()).step().await.text, "Yes.");
}
