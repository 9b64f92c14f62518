SEEDS = [
    b"example.com:443\nCONNECT Example.COM.:443 HTTP/1.1\r\nHost: a\r\n\r\n",
    b"*.example.com\nGET http://a.example.com/?q HTTP/1.0\nProxy-Authorization: x\nHost: b\n\n",
    b"10.0.0.0/8:80-90\nPOST http://0xa.1:81 HTTP/1.1\r\nContent-Length: 3\r\n\r\nabcGET",
    b"*\nPUT http://[::ffff:127.0.0.1]/ HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n"
    b"3;a=b\r\nabc\r\n0\r\nTrailer: 1\r\n\r\nGET",
    b"localhost:80\nGET http://localhost/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: ws\r\n\r\n",
    b"*\nHTTP/1.1 200 OK\r\nKeep-Alive: 5\r\nContent-Length: 0\r\n\r\n",
    b"*\n\x05\x01\x00" + b"\x05\x01\x00\x03\x0bexample.com\x01\xbb",
    b"[64:ff9b::/96]\n\x05\x02\x02\x00" + b"\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50",
    b"[::1]:22\n\x05\x01\x00" + b"\x05\x01\x00\x04" + bytes(15) + b"\x01\x00\x16",
]
WORDS = ["\r\n", "\r\n\r\n"] + (
    "CONNECT http:// HTTP/1.1 Host: Content-Length: Transfer-Encoding: chunked Connection: upgrade"
    " ffffffffffffffff :65535 [::] 2002: 0177.1 .localhost xn-- %25 @ #"
).split()
RUNS = 20000
