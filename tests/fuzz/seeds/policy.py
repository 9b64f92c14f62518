from fuzz.run import CHECKOUT

SEEDS = [
    b"[job]\nmemory = 4G # of all\ncpu=200%\nTIMEOUT = 1h\nrule = kill if rss > 2G\nquiet\n",
    b"[match]\nexe = python*\nargs = '* #1'\nuser = me\n[ JOB ]\n--allow_exec = \"git\" ; only\n",
    b"write = ./out\nhide = ./out/\nallow-net = example.com\nnet = host\nenv = A= b \n",
    b"\xef\xbb\xbfname\xc2\xa0=\xe3\x80\x80build\r\nsandbox = on\r\r\n\x1a",
    "rule = deny if tool sh command ~ 'a #b'\nisolation = vm\n".encode("utf-16-be"),
    b"""allow-exec = a#" '"' #b'\nenv = "A='b #c\n""",
    (CHECKOUT / "units/policies/strict.conf").read_bytes(),
]
WORDS = [" = ", " #", " ;", "'", '"', "\\", "\r", "\u200b", "\ufeff", "\u202f"] + (
    "[job] [match] policy name chdir env swap pids require cgroup trace read private copy scratch"
    " keep-env allow-tool image rootfs sandbox isolation none namespace yes no ~/"
).split()
RUNS = 2000
