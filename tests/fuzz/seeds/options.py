import shlex

LINES = [
    "run --memory 1.5G --swap=512MiB --cpu 50% --timeout 1h30m --pids 100 -- make -j4",
    "run --name build --user me:us --chdir ~/src --env A=b --json --leftovers=wait true",
    "run --read /opt --write +out --hide -~/.ssh --read out/ --copy a:b --tmp-size 1G true",
    "run --allow-net '*.example.com:443' --net none --keep-env 'AWS_*' --isolation gvisor sh",
    "run --rule 'kill if rss > 2G' --allow-exec '{git,make}' --allow-tool 'read_*' --sandbox sh",
    "run --policy agent --require cgroup,trace --trace=seccomp --memory none --memroy sh",
    f"run --image localhost:5000/a/b:1@sha256:{'0' * 64} oci:folder:tag docker-archive:a.tar",
    "run curl -u me:secret -H 'Authorization: Bearer abc' https://me:secret@example.com/?key=1",
    "run sh -c 'mysql -psecret; API_TOKEN=\"a b\" x --password secret' ghp_0123456789abcdefghij",
    "attach --cpu-time 5m 1234",
    "exec last --timeout 5s --env A=b -- ls",
    "set last --grace 250ms --io-write 10M",
    "events last --kind exec --kind open -f",
    "gc '[::1]:9100' 127.0.0.1:80 :0",
]
SEEDS = ["\n".join(shlex.split(line)) for line in LINES]
WORDS = (
    "-- = --help --files --file-size --address-space --max-output --interval --private --scratch"
    " --rootfs --kernel --pull --cgroup-driver --cgroup-parent --quiet unlimited yes no host vm"
    " GiB us ms hours % . 999999999999999999 docker:// dir: Cookie: secret_key AKIA eyJ sk- xoxb-"
    " -----BEGIN sshpass docker login \uef80 \u202e \x9b"
).split()
RUNS = 1000
