"""Runs a command of the user's in each group, one group after another."""

import os
import shlex
import signal
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats.listings import BROKEN_PIPE, ExecResult, Execution
from pinmatrix.hosts import tasks
from pinmatrix.hosts.local import Host, LocalHost
from pinmatrix.hosts.remote import RemoteHost
from pinmatrix.jobs.context import Context
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.compare import listed
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.events import Event
from pinmatrix_suite.protocol.job import FOR_PYTHON


def execute(context: Context, groups: Sequence[str], command: Sequence[str]) -> ExecResult:
    if not command:
        hint = "put the command after `--`, as in `pinmatrix exec GROUP -- python -V`"
        raise PinmatrixError("`exec` needs a command", hint=hint)
    if any("\0" in word for word in command):
        raise PinmatrixError("a command cannot hold a NUL character")
    targets = context.targets(groups)
    # Without `on`, nothing is to be routed, and the hosts file need not be read.
    host = context.fleet.hosts[0] if context.on else LocalHost()
    result = ExecResult(command=list(command), groups=[])
    for target in targets:
        pressed = threading.Event()
        execution = _in_group(context, target, host, command, pressed)
        result.groups.append(execution)
        result.exit_code = result.exit_code or execution.exit_code
        if pressed.is_set() and execution.exit_code and target is not targets[-1]:
            raise KeyboardInterrupt  # It was meant for the groups that are to come, too.
    return result


def _in_group(
    context: Context, target: Target, host: Host, command: Sequence[str], pressed: threading.Event
) -> Execution:
    """`pressed` is set if the command was given a Ctrl-C."""
    execution = Execution(target.name, host.name)
    is_local = isinstance(host, LocalHost)
    name = target.name if is_local else f"{target.name} on {host.name}"

    def tell(text: str) -> None:
        context.listener(target.name, {"event": "notice", "text": text})

    context.listener(target.name, {"event": "attached"})
    tell(f"{name}: {shlex.join(command)}")
    task, root = _task(context, target, command, is_local), context.project.root
    host = _with_gpu(context, target, host)
    with closing(tasks.stream(task, root, host)) as events, ExitStack() as while_it_runs:
        for event in events:
            if event["event"] in ("stage", "notice"):
                context.listener(target.name, event)
            elif event["event"] == "started" and is_local:
                _leave_ctrl_c_to_command(pressed, while_it_runs)
            elif event["event"] == "unread":
                execution.status = BROKEN_PIPE
                break
            else:
                while_it_runs.close()
                if event["event"] == "problem" and event["kind"] == "install" and event["log"]:
                    tell(event["log"].rstrip())  # A command has no log to find it in.
                _record(event, execution, command[0])
    if execution.error:
        tell(f"error: {name}: {execution.error}")
    if execution.hint:
        tell(f"hint: {execution.hint}")
    if execution.changes:
        tell(f"error: {name}: the command changed the environment: {listed(execution.changes)}")
        tell("hint: it is built again before its next use; to add a package, pin it in the group")
    if execution.status:
        execution.exit_code = execution.status
    elif execution.status is None or execution.changes or execution.error:
        execution.exit_code = int(Exit.NO_EVIDENCE)
    return execution


def _task(context: Context, target: Target, command: Sequence[str], is_local: bool) -> tasks.Task:
    assert target.lock
    group = target.lock.group
    arguments = {
        "command": list(command),
        "folder": context.folder.relative_to(context.project.root).as_posix(),
        "env": {name: value for name, value in group.env.items() if name.startswith(FOR_PYTHON)},
        "checkouts": list(group.checkouts),
        "job": os.getpgrp() if is_local and os.name == "posix" else None,
    }
    return tasks.Task(
        target,
        "pinmatrix_suite.tasks.command",
        arguments,
        secret_names=[] if is_local else context.fleet.passed_names,
        is_attached=True,
        is_command=True,
        needs_project=True,
    )


def _with_gpu(context: Context, target: Target, host: Host) -> Host:
    """A Slurm job sees only the GPUs that it asks for: one, unless the host's options say more."""
    if not (isinstance(host, RemoteHost) and host.is_slurm):
        return host
    from pinmatrix.hosts.machines import Build  # Slow to import.

    if Build.of(target.packages).cuda and context.fleet.machines([host])[0].job_gpus:
        return replace(host, job_gpus=1)
    return host


def _record(event: Event, execution: Execution, program: str) -> None:
    if event["event"] == "exited":
        execution.status = event["status"]
        if event["error"]:
            execution.error = f"`{program}` {event['error']}"
        if event["error"] and " " in program:
            execution.hint = (
                f"no shell reads the command; for one, run sh -c {shlex.quote(program)}"
            )
    elif event["event"] == "spoiled":
        execution.changes += event["changes"]
    elif event["event"] == "problem":
        execution.error, execution.hint = event["text"], event["hint"]


def _leave_ctrl_c_to_command(pressed: threading.Event, stack: ExitStack) -> None:
    """The terminal signals the command as well, and one such as `python -i` goes on after that."""
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler and _in_front():
        signal.signal(signal.SIGINT, lambda *_: pressed.set())
        stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)


def _in_front() -> bool:
    """Whether this process is of the foreground job of a terminal."""
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
