//! nginx, as a cache over HTTP and HTTPS, and with TLS and a token in front of a gRPC server.

use super::{Process, SECRET, free_port, succeed};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Nginx {
    _process: Process,
    /// Below `/cache`, anyone reads, and the user `ci` writes. `/full` and `/rubbish` do as their names say.
    pub http: u16,
    /// This serves the same files, and wants the token.
    pub https: u16,
    /// This wants the token, ends each stream that is silent for a second, and lets no client store results.
    pub grpcs: u16,
    folder: tempfile::TempDir,
}

impl Nginx {
    pub fn start(program: &Path, grpc_server: u16) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [http, https, grpcs] = [free_port()?, free_port()?, free_port()?];
        let temporary =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path tmp;"));
        let guarded = format!(
            "ssl_certificate certificate.pem; ssl_certificate_key key.pem;
             if ($http_authorization != 'Bearer {SECRET}') {{ return 401; }}"
        );
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
             http {{
                 {} client_max_body_size 0; log_format short '$request_method $uri'; access_log access.log short;
                 root data; dav_methods PUT; create_full_put_path on;
                 server {{
                     listen 127.0.0.1:{http};
                     location /cache {{ limit_except GET {{ auth_basic writers; auth_basic_user_file writers; }} }}
                     location /full {{ if ($request_method = PUT) {{ return 507; }} }}
                     location /rubbish {{ return 200 '<html>Please sign in, $http_authorization</html>'; }}
                 }}
                 server {{ listen 127.0.0.1:{https} ssl; {guarded} }}
                 server {{
                     listen 127.0.0.1:{grpcs} ssl http2; {guarded} grpc_read_timeout 1s;
                     location ~ /UpdateActionResult$ {{ return 403; }}
                     location ~ /(Wait)?Execut(e|ion)$ {{ grpc_pass 127.0.0.1:{grpc_server}; }}
                     location / {{ grpc_read_timeout 1m; grpc_pass 127.0.0.1:{grpc_server}; }}
                 }}
             }}",
            temporary.join(" ")
        );
        std::fs::create_dir(folder.path().join("data"))?;
        std::fs::write(folder.path().join("nginx.conf"), configuration)?;
        std::fs::write(folder.path().join("writers"), format!("ci:{{PLAIN}}{SECRET}\n"))?;
        let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                       -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:false \
                       -keyout key.pem -out certificate.pem";
        succeed(Command::new("openssl").args(certify.split_whitespace()).current_dir(&folder))?;
        let mut command = Command::new(program);
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let process = Process::start(&mut command, &folder.path().join("log"))?.listening(grpcs)?;
        Ok(Self { _process: process, http, https, grpcs, folder })
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("certificate.pem")
    }

    /// The folder of the files that it serves.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Each request so far, as its method and its path.
    pub fn requests(&self) -> Result<Vec<String>> {
        Ok(std::fs::read_to_string(self.folder.path().join("access.log"))?.lines().map(str::to_owned).collect())
    }
}
