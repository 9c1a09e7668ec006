// Preloaded into Node. Both packages listen on every interface, and neither has an option for that.
// Passing a host to listen() would not do: it makes binding asynchronous, and they read the port at once.
const { Server } = require("node:net");
const bind = Server.prototype._listen2;

Server.prototype._listen2 = function (address, port, family, ...rest) {
  const tcp = family !== -1;
  return bind.call(this, tcp ? "127.0.0.1" : address, port, tcp ? 4 : family, ...rest);
};
