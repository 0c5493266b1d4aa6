//! Opens the blob store: a folder, or a bucket of S3.

use std::{path::Path, sync::Arc, time::Duration};

use object_store::{
    ClientConfigKey, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    local::LocalFileSystem,
    path::Path as Key,
    prefix::PrefixStore,
};
use url::Url;

use super::{Blobs, s3_client::IdleTimeoutConnector};
use crate::{
    backing::Backing,
    error::{StoreError, StoreResult},
};

impl Blobs {
    pub(crate) fn in_folder(folder: &Path) -> StoreResult<Self> {
        let failed = |cause: String| StoreError::Open { place: folder.display().to_string(), cause };
        std::fs::create_dir_all(folder).map_err(|error| failed(error.to_string()))?;
        let store = LocalFileSystem::new_with_prefix(folder).map_err(|error| failed(error.to_string()))?;
        Ok(Self { store: Arc::new(store.with_automatic_cleanup(true)), url: String::new() })
    }

    pub(crate) fn at(url: &str) -> StoreResult<Self> {
        let failed = |cause: String| StoreError::Open { place: format!("The store of {}", Backing::BLOBS), cause };
        let misspelled = || failed("write its address as s3://BUCKET/PREFIX or file:///FOLDER".to_owned());
        let url = Url::parse(url).map_err(|_| misspelled())?;
        let bucket = match (url.scheme(), url.host_str()) {
            ("file", _) => {
                let folder = url.to_file_path().map_err(|()| misspelled())?;
                return Ok(Self { url: url.into(), ..Self::in_folder(&folder)? });
            }
            ("s3", Some(bucket)) if url.username().is_empty() && url.query().is_none() => bucket,
            _ => return Err(misspelled()),
        };
        #[expect(deprecated, reason = "ring builds with no more than a C compiler")]
        let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
        // A call must get its refusal well before its client gives up.
        let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
        let s3 = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        let s3 = s3.with_http_connector(IdleTimeoutConnector);
        let is_plain = |url: Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        if s3.get_config_value(&AmazonS3ConfigKey::Endpoint).is_some_and(|it| !it.parse().is_ok_and(is_plain)) {
            return Err(failed("write AWS_ENDPOINT as https://HOST or http://HOST:PORT".to_owned()));
        }
        // Plain HTTP is used only if the operator's endpoint says so.
        let s3 = s3.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp), "true");
        let prefix = Key::from_url_path(url.path()).map_err(|error| failed(error.to_string()))?;
        let s3 = s3.build().map_err(|error| failed(error.to_string()))?;
        Ok(Self { store: Arc::new(PrefixStore::new(s3, prefix)), url: url.into() })
    }
}
