// Spin in WebAssembly, whose names only a perf map or a jitdump gives.
'use strict';
const section = (id, ...bytes) => [id, bytes.length, ...bytes];
const text = (name) => [name.length, ...Buffer.from(name)];
// loop; local.get 0; i32.const 1; i32.sub; local.tee 0; br_if 0; end; end
const body = [0, 3, 64, 32, 0, 65, 1, 107, 34, 0, 13, 0, 11, 11];
const { run } = new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from([
  0, 97, 115, 109, 1, 0, 0, 0,
  ...section(1, 1, 96, 1, 127, 0),
  ...section(3, 1, 0),
  ...section(7, 1, ...text('run'), 0, 0),
  ...section(10, 1, body.length, ...body),
  ...section(0, ...text('name'), ...section(1, 1, 0, ...text('countDown'))),
]))).exports;

function drive() {
  for (let round = 0; ; round++) {
    run(5e6); // calls WebAssembly
    if (round === 20) require('fs').writeSync(1, 'ready\n');
  }
}
drive();
