//! Runs plugins under wasmtime: takes a [`Call`], and returns its outputs or a [`Failure`].

mod budget;
mod cache;
mod call;
mod command;
mod epochs;
mod host;
mod instance;
mod limiter;
mod permits;
mod plugin;
mod pool;
mod time_slice;

use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::Linker;

pub use self::bindings::wasmill::plugin::types::{Field, Header as OutputHeader, Output};
pub use self::call::{Call, Failure, Origin, Outcome};
pub use self::host::PLUGIN_LOG;
pub use self::instance::Instance;
pub use self::pool::{Need, Pool};
use self::{budget::Budget, host::Host, instance::Blueprint, plugin::Plugin};
use crate::config::{Config, Pipeline, Problem, Problems, Stage};
use crate::throttle::Throttle;
use crate::upstream::Upstreams;
pub use crate::upstream::{Tenure, Wait};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../guest-sdk/wit",
        world: "stage",
        imports: {
            "wasmill:plugin/cache": trappable,
            "wasmill:plugin/http": async | trappable,
            "wasmill:plugin/log": trappable,
            "wasmill:plugin/state": trappable,
            "wasmill:plugin/timers": trappable,
        },
        exports: { default: async },
    });
}

/// What all stages of a process share: the compiler, the instance budget and upstreams.
pub struct Sandbox {
    linker: Linker<Host>,
    budget: Arc<Budget>,
    upstreams: Upstreams,
    workers: usize,
    log_rate: usize,
}

impl Sandbox {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let sandbox = Self::without_threads(config)?;
        epochs::start_ticking(sandbox.linker.engine())?;
        sandbox.budget.start_sweeping()?;
        Ok(sandbox)
    }

    /// Nothing in it goes by the real clock, so it never interrupts a guest or ends an idle instance.
    pub fn without_threads(config: &Config) -> anyhow::Result<Self> {
        let mut settings = wasmtime::Config::new();
        settings
            .epoch_interruption(true)
            .concurrency_support(false)
            .cache(cache::open());
        // A 64-bit memory has no guard region, and no stage may use more than 4 GiB anyway.
        settings.wasm_memory64(false);
        let engine = Engine::new(&settings)?;
        Ok(Self {
            linker: host::linker(&engine)?,
            budget: Budget::new(config.runtime.memory),
            upstreams: Upstreams::new(&config.upstreams)?,
            workers: config.runtime.workers,
            log_rate: config.runtime.log_rate,
        })
    }

    /// For the stages that are loaded from now on.
    pub fn replace_upstreams(&mut self, upstreams: Upstreams) {
        self.upstreams = upstreams;
    }

    /// For a reloaded config. It shares all with this one but the upstreams that changed.
    pub fn renewed(&self, config: &Config) -> Result<Self, Problems> {
        Ok(Self {
            linker: self.linker.clone(),
            budget: self.budget.clone(),
            upstreams: self.upstreams.renewed(&config.upstreams)?,
            workers: self.workers,
            log_rate: self.log_rate,
        })
    }

    /// Compiles the stage's plugin and runs its `init`, so that a bad one is refused here.
    /// Gives back the pool that is `running` the stage, if nothing about its instances has changed.
    pub async fn load(
        &self,
        pipeline: &Pipeline,
        stage: &Stage,
        running: Option<&Arc<Pool>>,
    ) -> Result<Arc<Pool>, Problem> {
        let compiled = |digest: &_| {
            let pools = self.budget.pools();
            let same = pools.iter().find(|pool| pool.blueprint.digest == *digest)?;
            Some(same.blueprint.plugin.clone())
        };
        let (plugin, digest) =
            Plugin::load(&self.linker, &stage.plugin, compiled).map_err(|refusal| {
                stage.place.problem(
                    format!("stage {:?}: {}", stage.name, refusal.cause),
                    refusal.fix,
                )
            })?;

        let blueprint = Blueprint {
            plugin,
            digest,
            stage: stage.clone(),
            pipeline: pipeline.name.clone(),
            input: pipeline.input.clone(),
            grants: self.upstreams.grants(stage),
            cache: Default::default(),
            log: Throttle::at_rate(self.log_rate),
        };
        if let Some(pool) = running.filter(|pool| pool.blueprint.is_same_as(&blueprint)) {
            return Ok(pool.clone());
        }
        let pool = Pool::new(blueprint, self.budget.clone(), self.workers);
        pool.prepare(running.map(Arc::as_ref))
            .await
            .map_err(|failure| {
                stage.place.problem(
                    format!(
                        "stage {:?} could not start: {}",
                        stage.name,
                        failure.printable()
                    ),
                    "check the stage's settings, and its memory and timeout",
                )
            })?;
        Ok(pool)
    }
}
