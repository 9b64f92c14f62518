REVIEWS = (
    "show show-json tree events logs verify diff learn simulate jsonl processes samples csv"
    " perfetto html replay"
).split()
TOOL_CALL = """
event_rows 43 kind 7
event_rows 43 time_usec 200000
event_rows 43 novel 1
event_rows 43 detail {"tool":"read","arguments":{"path":"/etc/a"},"status":"ok","rule":null}
event_rows 40 kind 9
event_rows 40 detail {"lost":3,"reason":"\\u001b[2J"}"""
SANDBOX = """
job 1 summary.enforced.isolation "namespace"
job 1 summary.net "none"
job 1 summary.allow_net ["example.com"]
event_rows 31 detail.host "example.com"
strings 8 text /tmp/sample/.ssh/id_rsa"""
NUMBERS = """
job 1 summary.state "running"
job 1 summary.wall_seconds 1.5
actors 2 ppid 16743
sample_rows 2 time_usec 9
process_rows 2 ppid 16748
event_rows 11 detail.cpu_seconds 0.5
event_rows 12 actor 99"""
EXTREMES = """
event_rows *[13579] time_usec 9223372036854775807
event_rows * detail.cpu_seconds 1e308
sample_rows * rss_bytes -1
sample_rows *[24] time_usec -9223372036854775808
actors * born_usec 9223372036854775807
job 1 summary.wall_seconds -1e30"""
TEXTS = """
strings * text \x1b[2J\x9b</script>
actors * comm \x1b]0;
event_rows * detail.argv [null,"\\u001b"]
job 1 summary.name "\\u009b\""""
DAMAGE = "\nchain 1 marks x\nstrings 3\n@8200 x"

CHANGES = [TOOL_CALL + SANDBOX, NUMBERS, EXTREMES, TEXTS]

SEEDS = [f"2 {name}{changes}" for name in REVIEWS for changes in CHANGES]
SEEDS += ["1 show", "1 replay", "1 simulate", "2 verify" + DAMAGE, "2 show\n@20000"]
SEEDS += ["2 verify\nstrings 3"]
WORDS = (
    REVIEWS
    + (
        "job strings actors output event_rows sample_rows process_rows chain summary text pid"
        " ppid comm"
        " born_usec time_usec kind actor path errno write detail novel cpu_usec cpu_rate rss_bytes"
        " threads complete idle_usec start_ticks stream data final hash .argv .cwd .exe"
        " .to .port .signal"
        " .command .limits .rules .events .started .verdict .action .reason .home"
        " -1 0 9223372036854775807 -9223372036854775808 2147483648 1e308 -1e30 null [] {} [[1]]"
        ' "" \\u001b \\u009b'
    ).split()
)
# The seeds alone: the clock and the record's path steer the readers, so mutations would not repeat.
RUNS = 0
