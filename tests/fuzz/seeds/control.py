import struct

# The version, the number of variables, and struct exec_terms.
ORDER = struct.pack("=QQ QQ 3?x 60x 4H", 1, 1, 10**6, 10**6, True, True, False, 24, 80, 0, 0)
MOUNTS = (
    b"30 20 0:26 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n"
    b"31 20 0:27 /box /mnt/a\\040b rw - cgroup cgroup rw,cpu,cpuacct\n"
)
SEEDS = [
    b'request\n{"command": "set", "settings": [["memory", "1G"], ["rule", "kill if cpu > 9%"]]}',
    b'request\n{"command": "kill-process", "pid": 7, "settings": [["grace", "\\uef801s"]]}',
    b'request\n{"command": "set", "settings": [["allow-exec", "sh"], ["user", "root"]]}',
    b"exec\n" + ORDER + b"/work\0A=b\0ls\0-l\0",
    b"exec\n" + ORDER[:32] + b"\x6f" + ORDER[33:] + b"\0a flag that is neither 0 nor 1\0",
    b'marker\n{"undo": "move", "pid": 7}\n{"undo": "limi',
    b'marker\n{"undo"\0\0\0: 7}',
    b"mounts\n" + MOUNTS + b"\0" + b"3:cpu,cpuacct:/box/job\n0::/user.slice\n",
]
WORDS = (
    '["policy","agent"], ["allow-tool","a"], ["timeout","none"], ["cpu","1%"], null \\u0000 /..'
    " \\134 memory pids blkio freezer name=systemd"
).split()
RUNS = 10000
