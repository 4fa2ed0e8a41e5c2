//! The embedded server's bucket, as files. s3s-fs writes them. This adds long keys, and a list of unfinished uploads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use s3s::dto;
use s3s::{S3, S3Error, S3Request, S3Response, S3Result, s3_error};
use s3s_fs::FileSystem;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::reads;
use crate::base::error::{Error, Result};

/// The longest bucket name and key, together, that are passed to s3s-fs unchanged. s3s-fs puts both in a file's name,
/// in base64, and that name must fit in 255 bytes.
const LONGEST: usize = 130;

pub(super) struct Files {
    inner: FileSystem,
    root: PathBuf,
    /// The key of each unfinished upload, by its id.
    uploads: Mutex<BTreeMap<String, String>>,
}

type Answer<T> = S3Result<S3Response<T>>;

impl Files {
    pub(super) fn new(root: &Path) -> Result<Self> {
        let inner = FileSystem::new(root).map_err(|error| Error::failed(format!("{}: {error:?}", root.display())))?;
        Ok(Self { inner, root: root.to_owned(), uploads: Mutex::default() })
    }

    /// Checks a key, and if it is too long for s3s-fs, rewrites the request to reach the same file: the bucket becomes
    /// a symbolic link to the key's folder, and the key becomes the file's name.
    fn shorten(&self, bucket: &mut String, key: &mut String, for_writing: bool) -> S3Result<()> {
        if key.split('/').any(|part| part == ".." || part.is_empty()) {
            return Err(s3_error!(InvalidArgument, "a key with an empty or .. part cannot be a file"));
        }
        let path = self.root.join(&*bucket).join(&*key);
        if path.is_dir() {
            if !for_writing {
                return Err(s3_error!(NoSuchKey));
            }
            // Deleted objects leave their folders behind. Only empty ones can be removed this way.
            let folders = walkdir::WalkDir::new(&path).contents_first(true).into_iter().flatten();
            folders.for_each(|folder| drop(std::fs::remove_dir(folder.path())));
        }
        let Some((folder, name)) = key.rsplit_once('/').filter(|_| bucket.len() + key.len() > LONGEST) else {
            return Ok(());
        };
        let target = self.root.join(&*bucket).join(folder);
        let link = format!(".{}", hex::encode(&Sha256::digest(target.as_os_str().as_encoded_bytes())[..8]));
        if for_writing {
            std::fs::create_dir_all(&target).map_err(S3Error::internal_error)?;
        }
        // The error is ignored, since an earlier request may have made the link already.
        let _ = std::os::unix::fs::symlink(&target, self.root.join(&link));
        (*bucket, *key) = (link, name.to_owned());
        Ok(())
    }
}

#[async_trait::async_trait]
impl S3 for Files {
    async fn head_bucket(&self, request: S3Request<dto::HeadBucketInput>) -> Answer<dto::HeadBucketOutput> {
        self.inner.head_bucket(request).await
    }

    async fn list_objects(&self, request: S3Request<dto::ListObjectsInput>) -> Answer<dto::ListObjectsOutput> {
        self.inner.list_objects(request).await
    }

    async fn list_objects_v2(&self, request: S3Request<dto::ListObjectsV2Input>) -> Answer<dto::ListObjectsV2Output> {
        let bucket = self.root.join(&request.input.bucket);
        let listed = tokio::task::spawn_blocking(move || reads::list(&bucket, request.input));
        listed.await.map_err(S3Error::internal_error)?.map(S3Response::new)
    }

    async fn delete_object(&self, request: S3Request<dto::DeleteObjectInput>) -> Answer<dto::DeleteObjectOutput> {
        self.inner.delete_object(request).await
    }

    async fn delete_objects(&self, request: S3Request<dto::DeleteObjectsInput>) -> Answer<dto::DeleteObjectsOutput> {
        self.inner.delete_objects(request).await
    }

    async fn head_object(&self, request: S3Request<dto::HeadObjectInput>) -> Answer<dto::HeadObjectOutput> {
        reads::head(&self.root.join(request.input.bucket), &request.input.key).map(S3Response::new)
    }

    async fn get_object(&self, request: S3Request<dto::GetObjectInput>) -> Answer<dto::GetObjectOutput> {
        let dto::GetObjectInput { bucket, key, range, .. } = request.input;
        reads::get(&self.root.join(bucket), &key, range).map(S3Response::new)
    }

    async fn put_object(&self, mut request: S3Request<dto::PutObjectInput>) -> Answer<dto::PutObjectOutput> {
        self.shorten(&mut request.input.bucket, &mut request.input.key, true)?;
        self.inner.put_object(request).await
    }

    async fn copy_object(&self, mut request: S3Request<dto::CopyObjectInput>) -> Answer<dto::CopyObjectOutput> {
        self.shorten(&mut request.input.bucket, &mut request.input.key, true)?;
        if let dto::CopySource::Bucket { bucket, key, .. } = &mut request.input.copy_source {
            let mut source = (bucket.to_string(), key.to_string());
            self.shorten(&mut source.0, &mut source.1, false)?;
            (*bucket, *key) = (source.0.into(), source.1.into());
        }
        self.inner.copy_object(request).await
    }

    async fn create_multipart_upload(
        &self,
        mut request: S3Request<dto::CreateMultipartUploadInput>,
    ) -> Answer<dto::CreateMultipartUploadOutput> {
        let key = request.input.key.clone();
        self.shorten(&mut request.input.bucket, &mut request.input.key, true)?;
        let answer = self.inner.create_multipart_upload(request).await?;
        self.uploads.lock().await.extend(answer.output.upload_id.clone().map(|id| (id, key)));
        Ok(answer)
    }

    async fn upload_part(&self, request: S3Request<dto::UploadPartInput>) -> Answer<dto::UploadPartOutput> {
        self.inner.upload_part(request).await
    }

    async fn complete_multipart_upload(
        &self,
        mut request: S3Request<dto::CompleteMultipartUploadInput>,
    ) -> Answer<dto::CompleteMultipartUploadOutput> {
        self.shorten(&mut request.input.bucket, &mut request.input.key, true)?;
        self.uploads.lock().await.remove(&request.input.upload_id);
        self.inner.complete_multipart_upload(request).await
    }

    async fn abort_multipart_upload(
        &self,
        mut request: S3Request<dto::AbortMultipartUploadInput>,
    ) -> Answer<dto::AbortMultipartUploadOutput> {
        self.shorten(&mut request.input.bucket, &mut request.input.key, false)?;
        self.uploads.lock().await.remove(&request.input.upload_id);
        self.inner.abort_multipart_upload(request).await
    }

    async fn list_multipart_uploads(
        &self,
        request: S3Request<dto::ListMultipartUploadsInput>,
    ) -> Answer<dto::ListMultipartUploadsOutput> {
        let (prefix, uploads) = (request.input.prefix.unwrap_or_default(), self.uploads.lock().await);
        let uploads =
            uploads.iter().filter(|(_, key)| key.starts_with(&prefix)).map(|(id, key)| dto::MultipartUpload {
                key: Some(key.clone()),
                upload_id: Some(id.clone()),
                ..dto::MultipartUpload::default()
            });
        Ok(S3Response::new(dto::ListMultipartUploadsOutput { uploads: Some(uploads.collect()), ..Default::default() }))
    }
}
