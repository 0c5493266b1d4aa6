//! Opens the blob store: a folder, or a bucket of S3.

use std::{path::Path, sync::Arc, time::Duration};

use object_store::{
    ClientConfigKey, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    local::LocalFileSystem,
    path::Path as Key,
    prefix::PrefixStore,
};
use url::Url;

use super::{Blobs, s3_client::IdleTimeoutConnector};
use crate::{
    config::StoreConfig,
    error::{StoreError, StoreResult},
};

// A call must get its refusal well before its client gives up, so S3 is not tried for long.
const MAX_S3_RETRIES: usize = 3;
const S3_RETRY_TIMEOUT: Duration = Duration::from_secs(10);

impl Blobs {
    pub(crate) fn open_folder(folder: &Path) -> StoreResult<Self> {
        let open_error = |cause: String| StoreError::Open { place: folder.display().to_string(), cause };
        std::fs::create_dir_all(folder).map_err(|error| open_error(error.to_string()))?;
        let store = LocalFileSystem::new_with_prefix(folder).map_err(|error| open_error(error.to_string()))?;
        Ok(Self { store: Arc::new(store.with_automatic_cleanup(true)), url: String::new() })
    }

    pub(crate) fn open_url(url: &str) -> StoreResult<Self> {
        let misspelled = || url_error("write its address as s3://BUCKET/PREFIX or file:///FOLDER");
        let url = Url::parse(url).map_err(|_| misspelled())?;
        match (url.scheme(), url.host_str()) {
            ("file", _) => {
                let folder = url.to_file_path().map_err(|()| misspelled())?;
                Ok(Self { url: url.into(), ..Self::open_folder(&folder)? })
            }
            ("s3", Some(bucket)) if url.username().is_empty() && url.query().is_none() => {
                Ok(Self { store: open_bucket(bucket, url.path())?, url: url.into() })
            }
            _ => Err(misspelled()),
        }
    }
}

fn open_bucket(bucket: &str, prefix: &str) -> StoreResult<Arc<dyn ObjectStore>> {
    // This fails only if a provider is installed already, and that one serves as well.
    #[expect(deprecated, reason = "ring builds with no more than a C compiler")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let retry = RetryConfig { max_retries: MAX_S3_RETRIES, retry_timeout: S3_RETRY_TIMEOUT, ..RetryConfig::default() };
    let builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retry)
        .with_http_connector(IdleTimeoutConnector)
        // Plain HTTP is used only if the operator's endpoint says so.
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp), "true");
    if let Some(endpoint) = builder.get_config_value(&AmazonS3ConfigKey::Endpoint)
        && !is_valid_endpoint(&endpoint)
    {
        return Err(url_error("write AWS_ENDPOINT as https://HOST or http://HOST:PORT"));
    }
    let prefix = Key::from_url_path(prefix).map_err(url_error)?;
    let bucket = builder.build().map_err(url_error)?;
    Ok(Arc::new(PrefixStore::new(bucket, prefix)))
}

fn is_valid_endpoint(endpoint: &str) -> bool {
    Url::parse(endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@'))
}

fn url_error(cause: impl ToString) -> StoreError {
    StoreError::Open { place: format!("The store of {}", StoreConfig::BLOB_URL_VARIABLE), cause: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_an_http_address_without_credentials() {
        let endpoints = ["https://s3.example", "http://s3.example:9000", "s3.example:9000", "https://me:pw@s3.example"];
        assert_eq!(endpoints.map(is_valid_endpoint), [true, true, false, false]);
    }
}
