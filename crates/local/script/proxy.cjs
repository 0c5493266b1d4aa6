// Node.js loads this before a local server. Most of its libraries ignore HTTP_PROXY, and the sandbox has no other
// network, so each connection is led to a relay in this process, which asks the proxy for a tunnel.

const http = require("node:http");
const net = require("node:net");

const proxy = new URL(process.env.HTTP_PROXY ?? "");
const directHosts = (process.env.NO_PROXY ?? "").split(",").map((host) => host.trim());
const { connect } = net.Socket.prototype;

/**
 * Holds the port of each destination's relay.
 * @type {Map<string, number>}
 */
const relayPorts = new Map();

/**
 * Joins a connection that the server has made with a tunnel to `destination`.
 * @param {import("node:net").Socket} inside
 * @param {string} destination
 */
function relay(inside, destination) {
  const request = http.request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path: destination });
  inside.on("error", () => request.destroy());
  request.on("error", () => inside.resetAndDestroy());
  request.on("connect", ({ statusCode }, outside, head) => {
    outside.on("error", () => inside.resetAndDestroy());
    inside.on("close", () => outside.destroy());
    if (statusCode !== 200) return inside.resetAndDestroy();
    inside.write(head);
    inside.pipe(outside).pipe(inside);
  });
  request.end();
}

/**
 * Returns the port of the relay to `destination`. A listener that names no host has its port at once.
 * @param {string} destination
 * @returns {number}
 */
function relayPortFor(destination) {
  let port = relayPorts.get(destination);
  if (port === undefined) {
    const server = net.createServer({ allowHalfOpen: true }, (inside) => relay(inside, destination));
    ({ port } = /** @type {import("node:net").AddressInfo} */ (
      server.listen({ port: 0, exclusive: true }).unref().address()
    ));
    relayPorts.set(destination, port);
  }
  return port;
}

/**
 * Takes the place of a socket's `connect`. TLS still checks the host that the server asked for.
 * @this {import("node:net").Socket}
 * @param {any[]} given A port and a host, or options, or both in the list that Node.js itself passes.
 */
function connectThroughProxy(...given) {
  const words = Array.isArray(given[0]) ? given[0] : given;
  const [first, second] = words;
  const options = typeof first === "object" ? first : { port: first, host: typeof second === "string" ? second : "" };
  const host = options.host || "localhost";
  const port = Number(options.port);
  const isProxy = host === proxy.hostname && port === Number(proxy.port);
  if (options.path || !port || isProxy || directHosts.includes(host)) return Reflect.apply(connect, this, given);
  const relayPort = relayPortFor(`${net.isIPv6(host) ? `[${host}]` : host}:${port}`);
  const onConnect = words.find((word) => typeof word === "function");
  return Reflect.apply(connect, this, [{ ...options, host: "127.0.0.1", port: relayPort, family: 4 }, onConnect]);
}

net.Socket.prototype.connect = connectThroughProxy;
