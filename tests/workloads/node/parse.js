// parse.js [CPU_SECONDS]: run a real program, the parser that Node has inside it, over Node's own
// sources. It needs --expose-internals.
'use strict';
const acorn = require('internal/deps/acorn/acorn/dist/acorn');

const sources = process.binding('natives');
const texts = ['fs', 'net', 'url', 'buffer', 'zlib', 'assert'].map((name) => sources[name]);
while (process.cpuUsage().user < (process.argv[2] ?? Infinity) * 1e6) {
  for (const text of texts) acorn.parse(text, { ecmaVersion: 'latest', allowReturnOutsideFunction: true, locations: true });
}
