// The chart over time, as timeline.c writes it, with lanes for stalls, losses and probes below.
const GUTTER = 76, RIGHT_GUTTER = 92, CHART_TOP = 8, CHART_HEIGHT = 112, AXIS_HEIGHT = 20, LANE_HEIGHT = 13;
const SHORTEST_RANGE_MS = 10;
const SERIES_COLOURS = ['#e8833a', '#3f8fd2', '#4fae7b', '#b072d1', '#dfb534', '#dd6680', '#3bb3b8', '#8590e6', '#9aa845'];
const TICK_STEPS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...[1, 2, 5, 10, 15, 30].map(n => n * 1e3),
	...[1, 2, 5, 10, 15, 30].map(n => n * 60e3), ...[1, 2, 3, 6, 12, 24, 48, 168, 720, 8760].map(n => n * 3600e3)];
/** A title, the counters that it sums, a colour, and the least rate that fills the lane. */
const LANES = [
	['steal', /^stall\.steal/, '#b072d1', 0.25], ['iowait', /^stall\.iowait/, '#3f8fd2', 0.25],
	['CPU stall', /^stall\.cpu_some/, '#e8833a', 0.25], ['mem stall', /^stall\.memory_some/, '#dfb534', 0.25],
	['I/O stall', /^stall\.io_some/, '#3bb3b8', 0.25], ['lost', /^lost\./, '#e0453f', 0],
];

class Timeline {
	constructor(canvas) {
		Object.assign(this, { canvas, data: null, drag: null, colours: new Map() });
		new ResizeObserver(() => canvas.clientWidth !== this.width && this.paint()).observe(canvas.parentNode);
		canvas.onpointerdown = event => this.startDrag(event);
		canvas.onpointermove = event => this.drag ? this.moveDrag(event) : this.hover(event);
		canvas.onpointerup = () => this.endDrag();
		canvas.onpointercancel = () => { this.drag = null; };
		canvas.onpointerleave = () => showTip();
		canvas.ondblclick = () => this.zoomIn();
		canvas.onkeydown = event => this.press(event);
	}

	show(data) {
		this.data = data;
		this.type = data.types.find(type => type.name === data.type) ?? { quantity: 0, factor: 1 };
		// Until its own windows are read, a bucket borrows from the nearest that has been.
		const known = data.recorded_ns.flatMap((ns, bucket) => ns ? [bucket] : []);
		this.sources = data.recorded_ns.map((ns, bucket) => ns ? bucket : !data.unread_ns[bucket] ? -1
			: known.reduce((best, other) => best < 0 || Math.abs(other - bucket) < Math.abs(best - bucket) ? other : best, -1));
		const perSecond = this.type.quantity === QUANTITY_TIME || this.type.is_level ? 1 : 1e9;
		this.assignColours(data.series.map(row => row.name));
		this.series = data.series.map(row => ({
			name: row.name, colour: this.colours.get(row.name) ?? '#9b9891',
			title: row.name === null ? 'the rest' : state.get('group') === 'none' ? 'all' : printable(row.name),
			rates: this.ratesOf(row.values, this.type.factor * perSecond),
		}));
		this.lanes = LANES.map(([title, pattern, colour, least]) => {
			const rows = data.counters.filter(row => pattern.test(row.name));
			const sums = data.recorded_ns.map((ns, bucket) => rows.reduce((sum, row) => sum + row.values[bucket], 0));
			const text = rate => !least ? `${threeDigits(rate)}/s` : title.endsWith('stall') ? percentText(Math.min(rate, 1), 1) : `${Number(rate.toFixed(3))} CPUs`;
			return { title, colour, least, text, rates: this.ratesOf(sums, least ? 1 : 1e9) };
		}).concat(data.probes.map(row => ({
			title: printable(row.name ?? 'other probes'), colour: '#b072d1', isProbe: true, rates: row.values,
			text: hits => countText(Math.round(hits * 10) / 10, 'hit'),
		})));
		this.paint();
	}

	/** A series keeps its colour for as long as it stays in view. */
	assignColours(names) {
		this.colours = new Map([...this.colours].filter(([name]) => names.includes(name)));
		const free = SERIES_COLOURS.filter(colour => ![...this.colours.values()].includes(colour));
		for (const name of names)
			if (name !== null && !this.colours.has(name))
				this.colours.set(name, free.shift());
	}

	/** Windows of several hosts overlap, and their rates add up. */
	ratesOf(values, factor) {
		const { recorded_ns, bucket_ms } = this.data;
		return this.sources.map(from => from < 0 ? 0 : factor * values[from] / Math.min(recorded_ns[from], bucket_ms * 1e6));
	}

	rateText(rate) {
		const { quantity, is_level } = this.type;
		if (quantity === QUANTITY_TIME && !is_level)
			return `${threeDigits(rate)} ${this.data.type.startsWith('cpu') ? 'CPU' : 'thread'}${rate === 1 ? '' : 's'}`;
		return amountText(rate, quantity) + (is_level ? '' : '/s');
	}

	get right() { return this.width - RIGHT_GUTTER; }

	xOf(ms) {
		const [from, to] = this.data.range;
		return GUTTER + clamp((ms - from) / (to - from), 0, 1) * (this.right - GUTTER);
	}

	timeAt(event) {
		const [from, to] = this.data.range, x = event.clientX - this.canvas.getBoundingClientRect().left;
		return from + clamp((x - GUTTER) / (this.right - GUTTER), 0, 1) * (to - from);
	}

	/** The left edge and width of a bucket, in whole pixels so that no seam shows. */
	columnOf(bucket) {
		const edge = n => Math.round(this.xOf(this.data.range[0] + n * this.data.bucket_ms) * devicePixelRatio) / devicePixelRatio;
		return [edge(bucket), edge(bucket + 1) - edge(bucket)];
	}

	paint() {
		this.width = this.canvas.clientWidth;
		if (!this.data || !this.width)
			return;
		const lanesTop = CHART_TOP + CHART_HEIGHT + AXIS_HEIGHT, height = lanesTop + this.lanes.length * LANE_HEIGHT + 2;
		const context = prepareCanvas(this.canvas, height);
		context.font = `11px ${getComputedStyle(this.canvas).fontFamily}`;
		this.paintSeries(context);
		this.paintAxis(context);
		this.lanes.forEach((lane, index) => this.paintLane(context, lane, lanesTop + index * LANE_HEIGHT));
		for (const [keys, colour] of [[BASE, 'base'], [SELECTION, 'accent']])
			this.paintRange(context, this.drag?.keys === keys && this.drag.range || state.range(keys), themeValue(colour), height);
	}

	paintSeries(context) {
		const peak = Math.max(...this.sources.map((from, bucket) => this.series.reduce((sum, row) => sum + row.rates[bucket], 0))) || 1;
		const unit = this.type.quantity === QUANTITY_BYTES ? 1024 ** Math.floor(Math.log2(peak) / 10) : 1;
		const power = unit * 10 ** Math.floor(Math.log10(peak / unit / 2));
		const step = [1, 2, 4, 5, 10].map(n => n * power).find(n => 4 * n >= peak);
		const top = Math.ceil(peak / step - 1e-6) * step, bottom = CHART_TOP + CHART_HEIGHT, scale = CHART_HEIGHT / top;
		context.textAlign = 'right';
		for (let line = 0; line * step <= top * 1.001; line++) {
			const y = Math.round(bottom - line * step * scale);
			context.fillStyle = themeValue('line');
			context.fillRect(GUTTER, y, this.right - GUTTER, 1);
			context.fillStyle = themeValue('quiet');
			context.fillText(line ? this.rateText(line * step) : '0', GUTTER - 8, y, GUTTER - 10);
		}
		const faint = themeValue('faint');
		this.sources.forEach((from, bucket) => {
			const [x, width] = this.columnOf(bucket);
			context.fillStyle = faint;
			if (from < 0)
				context.fillRect(x, CHART_TOP, width, CHART_HEIGHT);
			context.globalAlpha = this.data.unread_ns[bucket] ? 0.65 : 1;
			let y = bottom;
			for (const { rates, colour } of this.series) {
				const next = y - rates[bucket] * scale;
				context.fillStyle = colour;
				context.fillRect(x, Math.round(next), width, Math.round(y) - Math.round(next));
				y = next;
			}
			context.globalAlpha = 1;
		});
	}

	paintAxis(context) {
		const [from, to] = this.data.range, offset = new Date(from).getTimezoneOffset() * 60000;
		const step = TICK_STEPS_MS.find(ms => ms / (to - from) * (this.right - GUTTER) >= 90) ?? to - from;
		context.textAlign = 'center';
		context.fillStyle = themeValue('quiet');
		for (let ms = Math.ceil((from - offset) / step) * step + offset; ms < to; ms += step) {
			const text = timeText(ms), x = this.xOf(ms), isDate = step >= 86400e3 || text.endsWith('00:00:00.000');
			const label = isDate ? text.slice(0, 10) : text.slice(11, step >= 60e3 ? 16 : step >= 1e3 ? 19 : 23);
			context.fillRect(Math.round(x), CHART_TOP + CHART_HEIGHT, 1, 4);
			context.fillText(label, x, CHART_TOP + CHART_HEIGHT + 12);
		}
	}

	paintLane(context, { title, colour, least, rates, isProbe, text }, y) {
		const height = LANE_HEIGHT - 2, peak = Math.max(...rates, least ?? 0);
		context.textAlign = 'right';
		context.fillStyle = themeValue('quiet');
		context.fillText(title.length > 11 ? `${title.slice(0, 10)}\u2026` : title, GUTTER - 8, y + height / 2 + 1, GUTTER - 10);
		context.fillStyle = themeValue('faint');
		context.fillRect(GUTTER, y, this.right - GUTTER, height);
		context.fillStyle = colour;
		rates.forEach((rate, bucket) => {
			const [x, width] = this.columnOf(bucket), bar = Math.max(height * rate / peak, least ? 0 : 2);
			if (rate > 0 && isProbe) {
				context.globalAlpha = 0.5 + 0.5 * rate / peak;
				context.fill(new Path2D(`M${x + width / 2} ${y}l4 ${height / 2}l-4 ${height / 2}l-4 ${-height / 2}z`));
			} else if (rate > 0) {
				context.fillRect(x, y + height - bar, width, bar);
			}
		});
		context.globalAlpha = 1;
		const most = Math.max(...rates);
		context.fillStyle = themeValue('quiet');
		context.textAlign = 'left';
		context.fillText(most ? `\u2264 ${text(most)}` : 'none', this.right + 8, y + height / 2 + 1, RIGHT_GUTTER - 8);
	}

	paintRange(context, range, colour, height) {
		if (!range || range[1] <= this.data.range[0] || range[0] >= this.data.range[1])
			return;
		const left = Math.min(Math.round(this.xOf(range[0])), this.right - 3), width = Math.max(Math.round(this.xOf(range[1])) - left, 3);
		context.fillStyle = colour;
		context.globalAlpha = width < this.right - GUTTER - 1 ? 0.16 : 0;
		context.fillRect(left, 0, width, height);
		context.globalAlpha = 1;
		context.fillRect(left, 0, width, 3);
		context.fillRect(left, 0, 1, height);
		context.fillRect(left + width - 1, 0, 1, height);
	}

	hover(event) {
		if (!this.data || event.offsetX < GUTTER || event.offsetX > this.right)
			return showTip();
		const { range, bucket_ms, unread_ns } = this.data;
		const bucket = Math.min(Math.floor((this.timeAt(event) - range[0]) / bucket_ms), this.sources.length - 1);
		const title = element('b', '', timeText(range[0] + bucket * bucket_ms).slice(0, bucket_ms < 1e3 ? 23 : 19));
		if (this.sources[bucket] < 0)
			return showTip(event, title, unread_ns[bucket] ? 'Not read yet' : 'Nothing was recorded');
		const line = (row, text) => row.rates[bucket] ? [pair([swatch(row.colour), row.title], text(row.rates[bucket]))] : [];
		showTip(event, title, pair([unread_ns[bucket] ? 'Total, estimated' : 'Total'],
			this.rateText(this.series.reduce((sum, row) => sum + row.rates[bucket], 0))),
			...this.series.flatMap(row => line(row, rate => this.rateText(rate))),
			...this.lanes.flatMap(lane => line(lane, lane.text)));
	}

	startDrag(event) {
		if (!this.data || event.button)
			return;
		this.canvas.setPointerCapture(event.pointerId);
		this.drag = { keys: event.shiftKey ? BASE : SELECTION, anchor: this.timeAt(event), x: event.clientX, range: null };
	}

	moveDrag(event) {
		const { drag } = this, range = [drag.anchor, this.timeAt(event)].sort((a, b) => a - b);
		drag.range = Math.abs(event.clientX - drag.x) > 2 && range[0] < range[1] ? range : null;
		showTip(event, element('b', '', amountText((range[1] - range[0]) * 1e6, QUANTITY_TIME)), range.map(ms => timeText(ms).slice(11)).join(' to '));
		this.paint();
	}

	endDrag() {
		const { drag } = this;
		this.drag = null;
		showTip();
		if (drag?.range)
			state.set(rangeChanges(drag.keys, drag.range));
	}

	zoomIn() {
		const range = state.range(SELECTION);
		if (range)
			state.set(rangeChanges(VIEW, [range[0], Math.max(range[1], range[0] + SHORTEST_RANGE_MS)]));
	}

	zoomOut() {
		const [from, to] = state.range(VIEW) ?? this.data.range, { store } = this.data, more = 1.5 * (to - from);
		state.set(rangeChanges(VIEW, [Math.min(from, Math.max(from - more, store[0])), Math.max(to, Math.min(to + more, store[1]))]));
	}

	press(event) {
		const range = state.range(SELECTION);
		if (!this.data || !range || event.altKey || event.ctrlKey || event.metaKey)
			return;
		const [from, to] = this.data.range, length = range[1] - range[0];
		const move = direction => {
			const step = direction * Math.min((to - from) / 20, length / 2);
			const start = event.shiftKey ? range[0] : clamp(range[0] + step, from, Math.max(to - length, from));
			const end = event.shiftKey ? clamp(range[1] + step, start + 1, Math.max(to, start + 1)) : start + length;
			state.set(rangeChanges(SELECTION, [Math.round(start), Math.round(end)]), false);
		};
		const action = {
			ArrowLeft: () => move(-1), ArrowRight: () => move(1), Enter: () => this.zoomIn(), '+': () => this.zoomIn(),
			'-': () => this.zoomOut(), b: () => state.set(rangeChanges(BASE, range)),
		}[event.key];
		if (action) {
			event.preventDefault();
			action();
		}
	}
}
