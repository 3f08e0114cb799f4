// Make, run and drop functions while the collector moves everything. alphaN only ever calls betaN,
// which spins on line N % 7 + 3 of the script fileN.js.
'use strict';
const fs = require('fs');
const vm = require('vm');

function source(n) {
  const locals = Array.from({ length: n % 2 ? 80 : 2 }, (_, i) => `v${i}`);
  return [
    `(function alpha${n}(count) { let ${locals}; const keep = () => [${locals}]; return [beta${n}(count), keep];`,
    `function beta${n}(count) { let last;`,
    ...Array(n % 7).fill(n % 3 ? '' : '// ünïcödé ☃'),
    'for (let i = 0; i < count; i++) last = [i, i + 1, last && last[0]]; return last; } })',
  ].join(n % 5 ? '\n' : '\r\n');
}

const kept = [];
fs.writeSync(1, 'ready\n');
for (let n = 0; ; n++) {
  kept[n % 200] = vm.runInThisContext(source(n), { filename: `file${n}.js` });
  for (let round = 0; round < 20; round++) kept[n % 200](20000);
  if (n % 8 === 0) gc();
}
