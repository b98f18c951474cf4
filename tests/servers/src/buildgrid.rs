//! BuildGrid, which schedules actions among workers, with the PostgreSQL that it needs.

use super::{Process, free_port, succeed};
use anyhow::Result;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct BuildGrid {
    workers: Vec<Process>,
    _servers: Vec<Process>,
    port: u16,
    /// The port of the store that the workers share, so that each tool is fetched once.
    store_of_workers: u16,
    folder: tempfile::TempDir,
}

impl BuildGrid {
    /// `prefix` is the conda environment of BuildGrid and PostgreSQL, and `buildbox` is the folder of buildbox-casd.
    pub fn start(prefix: &Path, buildbox: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = |name: &str| folder.path().join(name);
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777))?;
        let is_root = folder.path().metadata()?.uid() == 0;
        let postgres = |name: &str| {
            let mut command = Command::new(prefix.join("bin").join(name));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(&folder).args(["-D", "database"]);
            command
        };
        let [database, port, store_of_workers] = [free_port()?, free_port()?, free_port()?];
        succeed(postgres("initdb").args(["--no-sync", "--auth=trust", "--username=grid"]))?;
        let mut command = postgres("postgres");
        command.args(["-h", "127.0.0.1", "-p", &database.to_string(), "-k", "", "-c", "fsync=off"]);
        let url = format!("postgresql://grid@127.0.0.1:{database}/postgres");
        let bgd = || Command::new(prefix.join("bin/bgd"));
        let migrate = || succeed(bgd().args(["migrate", "apply", &url])).is_ok();
        let mut servers = vec![Process::start(&mut command, &path("postgres.log"))?.until(migrate)?];

        std::fs::write(path("grid.yml"), configuration(port, &url, &path("blobs")))?;
        servers.push(
            Process::start(bgd().args(["server", "start"]).arg(path("grid.yml")), &path("log"))?.listening(port)?,
        );
        let mut command = Command::new(buildbox.join("buildbox-casd"));
        command
            .arg(format!("--bind=127.0.0.1:{store_of_workers}"))
            .arg(format!("--cas-remote=http://127.0.0.1:{port}"));
        command.arg("--reserved=0").arg(path("store"));
        servers.push(Process::start(&mut command, &path("store.log"))?.listening(store_of_workers)?);
        Ok(Self { workers: Vec::new(), _servers: servers, port, store_of_workers, folder })
    }

    pub fn address(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.port)
    }

    /// `programs` has `buildbox-worker` and `buildbox-run-hosttools`. The worker runs one action at a time.
    pub fn add_worker(&mut self, programs: &Path) -> Result<()> {
        let name = format!("worker-{}", self.workers.len());
        let mut command = Command::new(programs.join("buildbox-worker"));
        command.arg(format!("--bots-remote=http://127.0.0.1:{}", self.port));
        command.arg(format!("--cas-remote=http://127.0.0.1:{}", self.store_of_workers));
        command.arg(format!("--buildbox-run={}", programs.join("buildbox-run-hosttools").display()));
        command.args(["--runner-arg=--staging-mode=copy-or-link", "--platform", "OSFamily=linux", "--log-level=info"]);
        let log = self.folder.path().join(format!("{name}.log"));
        self.workers.push(Process::start(command.arg(name).current_dir(&self.folder), &log)?);
        Ok(())
    }

    pub fn logs_of_workers(&self) -> Result<Vec<String>> {
        self.workers.iter().map(|worker| Ok(std::fs::read_to_string(&worker.log)?)).collect()
    }
}

fn configuration(port: u16, database: &str, blobs: &Path) -> String {
    format!(
        "server: [!channel {{address: '127.0.0.1:{port}', insecure-mode: true}}]
authorization: {{method: none}}
monitoring: {{enabled: false}}
thread-pool-size: 40
connections: [!sql-connection &sql {{connection-string: '{database}'}}]
storages: [!disk-storage &blobs {{path: {blobs:?}}}]
caches: [!lru-action-cache &results {{storage: *blobs, max-cached-refs: 9999, allow-updates: true}}]
schedulers:
  - !sql-scheduler &scheduler
    sql: *sql
    storage: *blobs
    action-cache: *results
    poll-interval: 0.1
    bot-poll-interval: 0.1
    assigners: [!priority-age-assigner {{count: 1, interval: 0.1}}]
instances:
  - name: ''
    services:
      - !action-cache {{cache: *results}}
      - !execution {{scheduler: *scheduler}}
      - !cas {{storage: *blobs}}
      - !bytestream {{storage: *blobs}}
"
    )
}
