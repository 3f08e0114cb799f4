// How far a graph can be trusted: what is missing from it, and why.
const CUT_REASONS = new Map([
	['too deep', 'more than 1,024 frames'],
	['stack too large', 'new code needed more stack than is copied'],
	['unreadable stack', 'a page of the stack could not be read'],
	['no unwind info', 'code with no CFI and no frame pointer'],
	['bad frame', 'the unwind data leads nowhere'],
	['no mapping', 'a return address in no known code'],
	['file gone', 'the process ended, and its file was not found again'],
	['stale mapping', 'a library had just been replaced'],
	['ring full', 'the agent was too far behind'],
	['too costly', 'the process\'s unwind data took too long to read'],
	['stack lost', 'a probe\'s hit was counted, but found no room'],
	['32-bit', 'such processes get their leaf only'],
	['other pid namespace', 'the process is outside wick\'s'],
]);
const MOST_REASONS = 5;

/** Rounded down, so that 100% means every one. */
const floorPercent = (part, whole) => `${whole ? Math.floor(1000 * part / whole) / 10 : 100}%`;

function qualityMeasure(title, good, whole, reasons) {
	const meter = element('div', 'meter');
	meter.style.setProperty('--share', floorPercent(good, whole));
	reasons.sort((a, b) => b[0] - a[0]);
	const rest = reasons.slice(MOST_REASONS).reduce((sum, [count]) => sum + count, 0);
	return [element('div', 'measure', element('span', '', title), ' ', element('span', '', floorPercent(good, whole))), meter,
		...[...reasons.slice(0, MOST_REASONS), ...rest ? [[rest, '', 'other reasons']] : []].map(([count, name, why]) =>
			element('p', 'quiet', `${percentText(count, whole)} `, element('code', '', printable(name)), name && why ? `: ${why}` : why))];
}

function sideQuality(side) {
	const { stacks, cut_stacks, lost, counters, gaps, recorded_ns } = side.summary;
	const cuts = Object.entries(cut_stacks).map(([frame, count]) => {
		const reason = frame.replace(/^\[truncated:? ?|\]$/g, '');
		return [count, reason, CUT_REASONS.get(reason) ?? ''];
	});
	const losses = Object.entries(counters).filter(([key, count]) => key.startsWith('lost.') && count)
		.map(([key, count]) => [count, key.slice('lost.'.length), `${countText(count, 'sample')}, in the windows touched`]);
	const taken = Object.entries(counters).reduce((sum, [key, count]) => sum + (key.startsWith('end.') ? count : 0), 0) || stacks;
	const unrecorded = gaps.reduce((sum, gap) => sum + gap.end_ns - gap.start_ns, 0);
	return [
		...qualityMeasure('Complete stacks', stacks - cuts.reduce((sum, [count]) => sum + count, 0), stacks, cuts),
		...qualityMeasure('Stacks with every frame named', stacks - side.unnamed_stacks, stacks,
			side.unnamed_causes.map(([binary, why, count]) => [count, binary, why])),
		...side.unnamed_stacks ? [element('p', 'quiet', `The running function is named in ${floorPercent(stacks - side.unnamed_leaves, stacks)}.`)] : [],
		...qualityMeasure('Samples not lost', taken, taken + lost, losses),
		...gaps.length ? qualityMeasure('Time recorded', recorded_ns, recorded_ns + unrecorded,
			[[unrecorded, '', `in ${countText(gaps.length, 'gap')}, ${amountText(unrecorded, QUANTITY_TIME)} in all`]]) : [],
	];
}

/** The share of the weight in stacks that the query had no room to keep whole. */
function rareShare(graph) {
	const { main, base } = graph.weigh(graph.names.map(name => name === RARE_FRAME));
	return main + base ? percentText(main + base, graph.main.total[0] + graph.base.total[0]) : '';
}

function showQuality(graph) {
	const { sides, warnings } = graph.data, rare = rareShare(graph);
	const notes = [...warnings.map(printable), ...rare ? [`To keep the graph within its limits, ${rare} of it has ${RARE_FRAME} ` +
		'in place of its lightest frames, so functions\' figures may be too low. A shorter range or a filter shows them all.'] : []];
	$('quality').replaceChildren(
		...sides.flatMap((side, index) => [...graph.isDiff ? [element('h3', '', index ? 'Base' : 'Selection')] : [], ...sideQuality(side)]),
		...notes.length ? [element('h3', '', 'Notes'), ...notes.map(note => element('p', 'quiet', note))] : []);
}
