"""--image and --rootfs. No test here reaches a registry but its own."""

import json
import os
import shutil
import signal

import pytest

from harness import processes
from harness.halter import pick
from harness.images import Registry, write_image
from harness.sandbox import both_callers, make_file, make_folder, make_outside, snapshot
from harness.tiers import every_tier
from harness.tools import gate, hook


def cached(halter):
    return sorted(path.name for path in (halter.state / "images").iterdir() if path.name != "names")


@every_tier
@both_callers
def test_a_job_has_the_images_files_and_settings_and_only_the_named_paths(halter, work, isolation):
    outside = make_outside(halter)
    make_file(halter, outside / "secret")
    make_file(halter, make_folder(halter, work / "out") / ".env")
    top = {
        "etc/.wh.release": "",
        "opt/tools/": "",
        "opt/tools/greet": "#!/bin/sh\necho hello\n",
        "etc/token": "token\n",
        "alias": "-> etc",
        "leak": f"-> {outside}/secret",
        "climb": f"-> ../../../../../../../../../..{outside}/secret",
        # Each is in the way of a mount.
        "tmp": f"-> {outside}",
        "var": f"-> {outside}",
        "proc": "-> /etc",
    }
    image = write_image(
        halter.folder / "image",
        top,
        Env=["PATH=/opt/tools:/bin", "A=image", "B=image"],
        WorkingDir="/srv/app",
        User="app",
        Entrypoint=["/bin/false"],
    )
    before = snapshot(outside)
    script = f"""
        greet; read _; pwd; id -u; id -g; echo $A $B $HOME $USER $LANG
        cat /etc/release /leak /climb {outside}/secret /etc/token {work}/out/.env 2>/dev/null
        ls /usr/share /proc/self/status 2>/dev/null
        for path in /new /etc/new /srv/app/new /tmp/new ~/new {work}/out/new; do
            touch $path 2>/dev/null && echo $path
        done
    """
    options = f"--image {image} --env B=flag --write out --hide out/.env --hide /alias/token"
    rule = "--rule 'deny if tool read path = {/alias/token,~/key,./own}'"
    running = halter.start_sh(f"{isolation} {options} {rule}", script)
    paths = ("/etc/token", "/home/app/key", "/srv/app/own", "/etc/other")
    calls = [gate(halter, f"--job {running.id}", hook("read", path=path)) for path in paths]
    job = running.finish().ok()

    assert [call.returncode for call in calls] == [2, 2, 2, 0]
    assert [running.first_line, *job.stdout.splitlines()] == [
        *("hello", "/srv/app", "1234", "1235", "image flag /home/app app", "/proc/self/status"),
        *("/tmp/new", "/home/app/new", f"{work}/out/new"),
    ]
    assert (work / "out/new").stat().st_uid == halter.driver.account.uid
    assert snapshot(outside) == before
    assert [job["enforced"]["image"]] == [f"sha256:{name}" for name in cached(halter)]
    job.assert_nothing_left()
    halter.output("gc", "--max-size", "0")
    assert cached(halter) == []


@both_callers
def test_a_home_that_is_the_working_folder_keeps_its_dot_files(halter, work):
    image = write_image(work / "image")
    make_file(halter, halter.folder / ".key")
    make_file(halter, halter.folder / "notes", "notes\n")
    script = f"cat {halter.folder}/notes {halter.folder}/.key; true"

    for options, shown in (("--write .", "notes\n"), ("", "")):
        job = halter.sh(f"--image {image} {options}", script, cwd=halter.folder).ok()
        assert job.stdout == shown


@both_callers
@pytest.mark.parametrize("tier, uid", [("namespace", "0"), ("gvisor", "65534")])
def test_an_images_root_has_no_power(halter, isolation, uid):
    image = write_image(halter.folder / "image", User="root")
    job = halter.sh(f"{isolation} --policy strict --image {image}", "id -u; cat /proc/self/status")

    assert job.ok().stdout.split()[0] == uid
    assert "CapEff:\t0000000000000000" in job.stdout


def test_rules_and_the_trace_name_the_images_files(halter):
    top = {"opt/tool9": "#!/bin/sh\necho ran\n", "usr/bin/tool": "-> /opt/tool9", "keys": "-> etc"}
    image = write_image(halter.folder / "image", top)
    rules = "--rule 'deny if exec tool' --rule 'kill if open /keys/release'"
    job = halter.sh(f"--image {image} {rules}", "/opt/tool9; cat /etc/release; sleep 99")

    assert "ran" not in job.expect("rule", 137).stdout
    assert pick(job.events("action"), "action") == ["deny", "kill"]
    assert job.events("open", path="/etc/release")


def test_an_archive_runs_under_the_strict_policy_and_a_changed_one_is_read_again(halter):
    archive = halter.folder / "image.tar"
    for text in ("one", "two"):
        archive.unlink(missing_ok=True)
        image = write_image(halter.folder / "image", {"version": text})
        processes.output("skopeo", "copy", image, f"docker-archive:{archive}")
        options = f"--policy strict --image docker-archive:{archive}"
        job = halter.sh(options, "pwd; id -u; cat /version").ok()

        assert job.stdout == f"/run/scratch\n65534\n{text}"
    missing = halter.run(options, "perl").expect("error", 127)
    assert missing.stderr == "halter: cannot run 'perl': command not found in the image\n"


def test_a_registrys_image_is_fetched_once_and_then_needs_no_network(halter):
    registry = Registry(halter.folder)
    name = registry.push(write_image(halter.folder / "image", {"version": "one"}), "team/app:1")
    assert "--pull is never" in halter.run(f"--image {name} --pull never", "true").stderr

    fronts = [halter.spawn("run", "--image", name, "--", "cat", "/version") for _ in range(3)]
    outputs, messages = zip(*(front.communicate() for front in fronts))
    assert outputs == ("one",) * 3
    assert "".join(messages).count("halter: unpacking") == 1
    assert "halter: Copying blob" in "".join(messages)

    [first] = cached(halter)
    registry.push(write_image(halter.folder / "image", {"version": "two"}), "team/app:1")
    again = halter.run(f"--image {name} --pull always --quiet", "cat", "/version").ok()
    assert (again.stdout, again.stderr) == ("two", "")
    assert "manifest unknown" in halter.run(f"--image {name}.0", "true").expect("error", 125).stderr

    registry.stop()
    for reference, text in ((name, "two"), (f"{name}@sha256:{first}", "one")):
        job = halter.run(f"--image {reference}", "cat", "/version").ok()
        assert (job.stdout, job.stderr) == (text, "")


@pytest.mark.parametrize("cleaner", ["run", "gc"])
def test_an_interrupted_pull_leaves_no_image(halter, cleaner):
    image = write_image(halter.folder / "image")
    slow = f'#!/bin/sh\n{shutil.which("umoci")} "$@" && touch unpacked && exec sleep 99\n'
    make_file(halter, halter.folder / "slow/umoci", slow, 0o755)
    path = {"PATH": f"{halter.folder}/slow:{halter.environment['PATH']}"}
    argv = halter.run_argv(f"--image {image}", "true")
    front = processes.spawn(argv, cwd=halter.work, env=halter.environment | path)
    processes.wait_for((halter.work / "unpacked").exists, "the image to be unpacked")
    halter.output("gc", "--max-size", "0")
    [partial] = cached(halter)
    front.send_signal(signal.SIGKILL)
    processes.wait_until_empty(processes.survivors, "processes")

    assert partial.endswith(".work")
    if cleaner == "gc":
        halter.output("gc")
        assert cached(halter) == []
    else:
        assert halter.run(f"--image {image}", "cat", "/etc/release").ok().stdout == "base\n"
        assert cached(halter) == [partial.removesuffix(".work")]


def test_gc_goes_by_last_use_and_spares_an_image_in_use(halter):
    def prune(*options):
        report = json.loads(halter.output("gc", "--json", *options))["images"]
        return pick(report["removed"], "digest")

    busy, idle = (write_image(halter.folder / name, {name: ""}) for name in ("busy", "idle"))
    digest = halter.run(f"--image {idle}", "true").ok()["enforced"]["image"]
    running = halter.start_sh(f"--image {busy}", "echo ready; read _; cat /etc/release")
    assert prune() == []
    for name in cached(halter):
        os.utime(halter.state / "images" / name, (0, 0))

    assert prune("--dry-run") == [digest] and len(cached(halter)) == 2
    assert prune() == [digest] and prune("--max-size", "0") == []
    assert running.finish().ok().stdout == "base\n"


@both_callers
def test_rootfs_takes_a_folder_and_leaves_it_as_it_was(halter, work, programs):
    root = make_folder(halter, halter.folder / "root")
    shutil.copy(shutil.which("busybox"), make_folder(halter, root / "bin") / "sh")
    make_file(halter, work / "data", "data\n")
    before = snapshot(root)

    script = "pwd; read a <data; echo $a; halter --version"
    job = halter.sh(f"--rootfs {root} --read .", script).ok()
    assert job.stdout == f"{work}\ndata\n{halter.output('--version')}"
    assert halter.sh(f"--rootfs {root} --chdir /bin", "pwd").ok().stdout == "/bin\n"
    assert "no folder /etc/x" in halter.sh(f"--rootfs {root} --chdir /etc/x", "pwd").stderr
    assert snapshot(root) == before


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--image oci:missing", "cannot read missing/index.json"),
        ("--image docker-archive:/etc/passwd", "skopeo: "),
        ("--image ./image.tar", "docker-archive:FILE"),
        ("--image oci:image --rootfs .", "contradicts"),
        ("--image oci:image", "its user 'ghost' is not in its /etc/passwd"),
        ("--rootfs /etc/passwd", "not a folder"),
        ("--rootfs /", "the host's own root"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause(halter, work, options, cause):
    write_image(work / "image", User="ghost")
    done = halter.call("run", *options.split(), "--", "true")

    assert done.returncode == 125 and cause in done.stderr
