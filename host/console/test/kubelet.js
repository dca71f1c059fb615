// A stand-in for a kubelet, which answers every request with the same log. It takes a port, a certificate, its key
// and the log.

import { createServer } from "node:https";

const [port, cert, key, log] = process.argv.slice(2);
createServer({ cert, key }, (_, response) => response.end(log)).listen(Number(port), "127.0.0.1");
