SEEDS = [
    "kill if rss > 1.5 G for 3s",
    "throttle to 10% process if cpu>80% for 1m",
    "freeze if delete ** unless /tmp/** over 200/10s\n/work/a",
    "kill if open ~/.ssh/ ~you/.aws/* ./.env unless *.pub\n/home/me/.ssh/id",
    "warn if write /etc/{passwd,[a-s]*}\n/etc/shadow",
    "deny if exec git push unless --dry-run 'a b'\n/usr/bin/git\npush",
    "deny process if exec {rm,/bin/c?rl} over 3/s\n/lib/ld-linux.so.2\n/bin/curl",
    "deny if connect 10.0.0.0/8:22 [fe80::/10]:1-1024 unless localhost\n10.1.2.3",
    "warn if connect /run/*.sock @bus *:25\n/run/a.sock",
    'deny if tool mail to != *@example.com\nmail\n{"to": ["A <a@example.com>, b@example.org"]}',
    'deny if tool read_* path = ~/.ssh/**\nread_file\n{"path": "file:///work/../home/me/.ssh/a"}',
    'deny if tool * a.b ~ "(?i)drop\\s" unless n = 1\nsql\n{"a": {"b": "DROP x"}, "n": 2}',
    'warn if tool get url != https://example.com/*\nget\n{"url": "HTTPS://a@example.com.:443/%2e"}',
    "/a/**/[!b]?*.c\n/a/b/\u00e9\u00e9.c",
]
WORDS = (
    "warn throttle freeze kill deny process if to for unless over cpu rss memory processes threads"
    " files written pressure idle exec open write delete connect tool > != !~ ** /**/ {, } [! ] ../"
    " ~/ ::ffff: 0.0.0.0 /32 :* 1/30d \\ \u201c \u20ac null true"
).split()
RUNS = 2000
