//! MinIO, which speaks S3.

use super::{Process, SECRET, free_port, succeed};
use anyhow::Result;
use std::path::Path;
use std::process::Command;

/// It has one bucket, `team`.
pub struct Minio {
    _process: Process,
    pub endpoint: String,
    _folder: tempfile::TempDir,
}

impl Minio {
    pub fn start(program: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let address = format!("127.0.0.1:{}", free_port()?);
        let endpoint = format!("http://{address}");
        let mut command = Command::new(program);
        command.args(["--certs-dir", "certificates", "server", "--address", &address, "data"]).current_dir(&folder);
        command.envs([("MINIO_ROOT_USER", "tester"), ("MINIO_ROOT_PASSWORD", SECRET)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        let make_bucket = || {
            let mut curl = Command::new("curl");
            curl.args(["-sf", "--noproxy", "*", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
            succeed(curl.arg("--user").arg(format!("tester:{SECRET}")).arg(format!("{endpoint}/team"))).is_ok()
        };
        let process = Process::start(&mut command, &folder.path().join("log"))?.until(make_bucket)?;
        Ok(Self { _process: process, endpoint, _folder: folder })
    }

    /// With fixed keys, no client asks a cloud's metadata address for others.
    pub fn variables(&self) -> [(&str, &str); 5] {
        [
            ("AWS_ENDPOINT_URL", &self.endpoint),
            ("AWS_ACCESS_KEY_ID", "tester"),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]
    }
}
