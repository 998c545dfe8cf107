//! Docker's credentials for a repository.

use docker_credential::{DockerCredential, get_credential};
use oci_client::Reference;
use oci_client::secrets::RegistryAuth;

/// The user name that registries take beside an identity token.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";
/// `docker login` stores Docker Hub's under the first, and a helper finds an entry only by its exact key.
const HUB_KEYS: [&str; 3] = ["https://index.docker.io/v1/", "index.docker.io", "docker.io"];

/// The keys that an entry for the repository may have, from `HOST/org/name` down to `HOST`.
fn keys(image: &Reference) -> Vec<String> {
    let (host, repository) = (image.registry(), image.repository());
    let ends = repository.match_indices('/').map(|(at, _)| at).chain([repository.len()]);
    let scoped = ends.rev().map(|end| format!("{host}/{}", &repository[..end]));
    let is_hub = matches!(host, "docker.io" | "index.docker.io" | "registry-1.docker.io");
    let whole = if is_hub { &HUB_KEYS[..] } else { std::slice::from_ref(&host) };
    let scoped = scoped.flat_map(|key| [format!("https://{key}"), key]);
    scoped.chain(whole.iter().map(|key| (*key).to_owned())).collect()
}

/// Some helpers answer a key that they do not know with empty credentials.
fn is_answer(credential: &DockerCredential) -> bool {
    let (DockerCredential::UsernamePassword(_, secret) | DockerCredential::IdentityToken(secret)) =
        credential;
    !secret.is_empty()
}

/// Those of the most specific entry, as a kubelet chooses them.
pub fn find(image: &Reference) -> RegistryAuth {
    let look_up = |key: String| {
        get_credential(&key)
            .inspect_err(|error| tracing::debug!(key, %error, "no Docker credentials"))
            .ok()
            .filter(is_answer)
    };
    match keys(image).into_iter().find_map(look_up) {
        Some(DockerCredential::UsernamePassword(user, password)) => {
            RegistryAuth::Basic(user, password)
        }
        Some(DockerCredential::IdentityToken(token)) => {
            RegistryAuth::Basic(TOKEN_USER.into(), token)
        }
        None => RegistryAuth::Anonymous,
    }
}

#[test]
fn docker_hub_is_looked_up_under_the_key_that_docker_login_uses() {
    let keys = |image: &str| keys(&image.parse().unwrap());
    assert!(keys("nginx").contains(&"https://index.docker.io/v1/".to_owned()));
    assert_eq!(keys("a.example/b"), ["https://a.example/b", "a.example/b", "a.example"]);
}
