// chain.js DEPTH [WORKERS [SECONDS]]: spin at the end of a known chain of calls.
'use strict';
const { Worker, isMainThread, workerData } = require('worker_threads');
const fs = require('fs');

const [depth, workers = 0, seconds = 1e6] = isMainThread ? process.argv.slice(2).map(Number) : [workerData];

function mixBits(value) { // mixes
  return ((value << 5) + 12345) ^ (value >> 7) ^ (value % 1021); // mixes
}

function spin(count) {
  let value = 1;
  for (let i = 0; i < count; i++) value = mixBits(value) & 0xffffff; // spins
  return value;
}

const café = {};
// It has no name but the one that V8 infers, and its scope holds variables.
café.visit = function (rounds, count) {
  let sum = 0;
  rounds.forEach(function round() { // visits
    sum += spin(count); // starts a round
  });
  return sum & 1;
};

function descend(left, rounds, count) {
  if (left > 1) {
    return descend(left - 1, rounds, count) + 1; // recurses
  }
  return café.visit(rounds, count); // reaches the bottom
}

// V8 writes its jitdump in pieces of 2 MB.
function fillJitdump() {
  const file = `jit-${process.pid}.dump`, size = fs.statSync(file).size;
  for (let i = 0; fs.statSync(file).size === size; i++) {
    descend(depth, [1], 20000);
    const pattern = new RegExp('(a|b+c)'.repeat(100) + i);
    pattern.test('a'.repeat(2000));
  }
}

function main() {
  const few = [1, 2, 3], many = Array.from({ length: seconds < 1 ? 1 : 50 }, () => 1);
  const end = Date.now() + seconds * 1000;
  for (let round = 0; Date.now() < end; round++) {
    const isWarm = round > 200;
    descend(depth, isWarm ? many : few, isWarm ? 2000000 : 200); // descends
    if (round === 200 && process.env.FILL_JITDUMP) fillJitdump();
    if (round === 200) fs.writeSync(1, 'ready\n');
  }
}

for (let i = 0; i < workers; i++) new Worker(__filename, { workerData: depth });
if (!workers) main();
