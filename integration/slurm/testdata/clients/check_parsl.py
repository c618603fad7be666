"""Runs an app through Parsl, and then polls a job through its provider, which a short run never does."""
import time

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def job_id():
    import os

    return os.environ["SLURM_JOB_ID"]


provider = SlurmProvider(launcher=SrunLauncher(), cmd_timeout=60)
executor = HighThroughputExecutor(address="127.0.0.1", provider=provider, max_workers_per_node=1)
with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
    print(job_id().result())

job = provider.submit("true", 1)
while not (status := provider.status([job])[0]).terminal:
    time.sleep(0.2)
print(status.state.name)
