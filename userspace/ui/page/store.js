// The part of the page that a server stands behind: its controls, and the questions that they ask.
const PRESETS = [['1m', 60e3], ['15m', 900e3], ['1h', 3600e3], ['6h', 21600e3], ['24h', 86400e3], ['All', Infinity]];
const USUAL_SELECTION_MS = 5 * 60e3;
const USUAL_GROUPS = ['service_name', 'comm'];

/** After one '=', a value that starts with '~' would be a pattern, and one with '=' would lose that. */
const equality = (key, value, isNegated) => `${key}${isNegated ? '!' : ''}${/^[=~]/.test(value) ? '==' : '='}${value}`;

/** One kind of question. Asking another hangs up on the last, which ends its work in the server. */
class Asker {
	constructor(route) { Object.assign(this, { route, asked: null, controller: null, isBusy: false, problem: '' }); }

	async fetch(parameters) {
		const tokenBytes = String.fromCharCode(...new TextEncoder().encode(StoreView.token));
		const response = await fetch(`api/${this.route}?${parameters}`,
			{ signal: this.controller.signal, headers: { Authorization: `Bearer ${tokenBytes}` } });
		document.body.classList.toggle('locked', response.status === 401);
		$('login').hidden = response.status !== 401;
		if (!response.ok)
			throw new Error(response.status === 401 ? '' : await response.text());
		return response;
	}

	/** Run `work`, unless it was last run for the same `key`. */
	async ask(key, work, onChange) {
		if (key === this.asked)
			return;
		this.controller?.abort();
		const controller = new AbortController();
		Object.assign(this, { asked: key, controller, isBusy: true, problem: '' });
		onChange();
		try {
			await work(controller.signal);
		} catch (error) {
			if (controller.signal.aborted)
				return;
			this.problem = error instanceof TypeError && /fetch|load/i.test(error.message) ? 'The server does not answer.' : error.message.trim();
			this.asked = null;
		}
		if (!controller.signal.aborted) {
			this.isBusy = false;
			onChange();
		}
	}
}

class StoreView {
	static token = '';

	constructor(showGraph) {
		Object.assign(this, {
			showGraph, timeline: new Timeline($('timeline')), labels: [], latest: null,
			askers: { timeline: new Asker('timeline'), graph: new Asker('graph'), download: new Asker('download') },
		});
		this.connectControls();
		this.connectRanges();
		setInterval(() => this.askers.graph.isBusy && this.showProgress(), 1000);
	}

	connectControls() {
		$('type').onchange = () => state.set({ type: $('type').value });
		$('group').onchange = () => state.set({ group: $('group').value, zoom: '' });
		$('filter-form').onsubmit = event => {
			event.preventDefault();
			const text = $('filter').value.trim();
			if (text)
				this.addFilter(/[=~]/.test(text) ? text : `${this.groupKey() || 'comm'}~${text}`);
			$('filter').value = '';
		};
		$('login').onsubmit = event => {
			event.preventDefault();
			state.set({ token: $('token').value.trim() }, false);
		};
		for (const key of ['no_kernel', 'normalize'])
			$(key).onclick = () => state.set({ [key]: !state.get(key) });
		for (const button of $('downloads').children)
			button.onclick = () => this.download(button.dataset.format);
	}

	connectRanges() {
		$('zoom-in').onclick = () => this.timeline.zoomIn();
		$('zoom-out').onclick = () => this.timeline.data && this.timeline.zoomOut();
		$('compare').onclick = () => this.toggleComparison();
		$('presets').append(...PRESETS.map(([title, ms]) => Object.assign(element('button', '', title), { onclick: () => this.showLatest(ms) })));
		for (const keys of [SELECTION, BASE])
			keys.forEach((key, end) => { $(key).onchange = () => this.takeTime(keys, end); });
	}

	groupKey() { return state.get('group') === 'none' ? '' : state.get('group') || USUAL_GROUPS[0]; }

	addFilter(condition) { state.set({ where: [...new Set([...state.all('where'), condition])] }); }

	/** The store may have grown, so only the server knows where the range ends. */
	showLatest(ms) {
		this.latest = ms;
		this.askers.timeline.asked = null;
		state.set({ ...rangeChanges(VIEW, null), ...rangeChanges(SELECTION, null) });
	}

	toggleComparison() {
		const range = state.range(SELECTION);
		if (!range || state.range(BASE))
			return state.set({ ...rangeChanges(BASE, null), normalize: false });
		const [start, end] = range, length = end - start, { store } = this.timeline.data, middle = start + length / 2;
		const [base, selection] = start - store[0] > length / 2 ? [[Math.max(start - length, store[0]), start], range]
			: store[1] - end > length / 2 ? [[end, Math.min(end + length, store[1])], range] : [[start, middle], [middle, end]];
		state.set({ ...rangeChanges(BASE, base), ...rangeChanges(SELECTION, selection), ...this.viewWith(base) });
	}

	viewWith(range) {
		const view = state.range(VIEW) ?? range;
		return rangeChanges(VIEW, [Math.min(view[0], range[0]), Math.max(view[1], range[1])]);
	}

	/** An end that is typed past the other takes that along. */
	takeTime(keys, end) {
		const input = $(keys[end]), old = state.range(keys), ms = parseTime(input.value, this.timeline.data?.store[1] ?? Date.now());
		input.setAttribute('aria-invalid', !(ms > 0));
		input.title = ms > 0 ? '' : 'Write 14:02, 14:02:30.5 or 2027-01-02 14:02';
		if (!(ms > 0) || !old)
			return;
		const length = old[1] - old[0], isFar = Math.abs(ms - old[end]) > Math.max(length, 3600e3);
		const range = end ? [ms > old[0] ? old[0] : ms - length, ms] : [ms, ms < old[1] && !isFar ? old[1] : ms + length];
		state.set({ ...rangeChanges(keys, range), ...this.viewWith(range) });
	}

	parameters(ranges, more) {
		const parameters = new URLSearchParams([...state.all('where').map(text => ['where', text]), ...Object.entries(more)]);
		for (const [keys, names] of ranges)
			state.range(keys)?.forEach((ms, end) => parameters.set(names[end], `@${(ms / 1000).toFixed(3)}`));
		return parameters;
	}

	timelineParameters() {
		return this.parameters([[VIEW, SELECTION]], { type: state.get('type'), stack: this.groupKey() || '-' });
	}

	graphParameters(group = this.groupKey()) {
		return this.parameters([[SELECTION, SELECTION], [BASE, BASE]], {
			type: state.get('type') || this.timeline.data.type, group,
			no_kernel: state.get('no_kernel'), normalize: state.range(BASE) ? state.get('normalize') : '',
		});
	}

	update() {
		if (state.get('token')) {
			StoreView.token = remembered('token', state.get('token'));
			state.write({ token: '' });
		}
		StoreView.token ||= remembered('token') ?? '';
		this.showControls();
		this.timeline.paint();
		this.askers.timeline.ask(String(this.timelineParameters()), signal => this.loadTimeline(signal), () => this.showProgress());
		this.loadGraph();
	}

	/** The first answer comes at once; while windows are unread, later ones fill it in. */
	async loadTimeline(signal) {
		const asker = this.askers.timeline, ask = async parameters => (await asker.fetch(parameters)).json();
		if (this.latest) {
			const { store } = await ask('buckets=1&patience_ms=1&since=now&until=@9000000000');
			state.write(rangeChanges(VIEW, store[0] ? [Math.max(store[0], store[1] - this.latest), store[1]] : null));
			this.latest = null;
		}
		for (let patience = 150; !signal.aborted;) {
			const data = await ask(`${this.timelineParameters()}&patience_ms=${patience}`);
			if (data.store[0] && !state.range(VIEW))
				state.write(rangeChanges(VIEW, data.range));
			asker.asked = String(this.timelineParameters());
			$('overview').hidden = !data.store[0];
			this.timeline.show(data);
			this.showOverview();
			this.loadGraph();
			if (!data.unread_files || patience > 200e3)
				return;
			patience = data.keeps_summaries ? Math.min(2 * patience, 2000) : 3 * patience;
		}
	}

	loadGraph() {
		const { data } = this.timeline;
		if (!data || this.latest)
			return;
		if (data.store[0] && !state.range(SELECTION)) {
			const [from, to] = state.range(VIEW) ?? data.range;
			state.write(rangeChanges(SELECTION, [to - from > 3 * USUAL_SELECTION_MS ? to - USUAL_SELECTION_MS : from, to]));
			this.timeline.paint();
		}
		this.showControls();
		const parameters = this.graphParameters(), asker = this.askers.graph;
		asker.ask(String(parameters), async () => {
			this.askedAt = Date.now();
			const answer = await (await asker.fetch(parameters)).json();
			this.labels = answer.labels;
			$('labels').replaceChildren(...this.labels.map(([key, value]) => new Option('', equality(key, value))));
			this.showControls();
			this.showGraph(new Graph(answer));
		}, () => this.showProgress());
	}

	download(format) {
		$('downloads').hidePopover();
		const asker = this.askers.download;
		asker.ask(Symbol(), async () => {
			const response = await asker.fetch(`${this.graphParameters(format === 'flame' ? undefined : '')}&format=${format}`);
			const link = element('a');
			link.href = URL.createObjectURL(await response.blob());
			link.download = response.headers.get('Content-Disposition').split('"')[1];
			link.click();
			setTimeout(() => URL.revokeObjectURL(link.href), 60e3);
		}, () => this.showProgress());
	}

	showProgress() {
		const askers = Object.values(this.askers), { graph, download } = this.askers;
		const problem = askers.map(asker => asker.problem).find(Boolean) ?? '';
		$('problem').textContent = printable(problem);
		$('problem').hidden = !problem;
		document.body.setAttribute('aria-busy', askers.some(asker => asker.isBusy));
		document.querySelector('[popovertarget=downloads]').textContent = download.isBusy ? 'Preparing\u2026' : 'Download';
		$('results').classList.toggle('stale', graph.isBusy || !!graph.problem);
		const seconds = Math.floor((Date.now() - this.askedAt) / 1000);
		if (graph.problem)
			$('total').textContent = 'Not up to date';
		else if (graph.isBusy)
			$('total').textContent = `Reading\u2026${seconds > 1 ? ` ${seconds} s` : ''}`;
	}

	showControls() {
		const fill = (select, values, chosen) => {
			const all = [...new Set([...values, chosen])].filter(Boolean);
			if (String(all) !== String([...select.options].map(option => option.value)))
				select.replaceChildren(...all.map(value => new Option(printable(value), value)));
			select.value = chosen;
		};
		const { data } = this.timeline, selection = state.range(SELECTION), isComparing = !!state.range(BASE);
		fill($('type'), data?.types.map(type => type.name) ?? [], state.get('type') || data?.type);
		fill($('group'), ['none', ...USUAL_GROUPS, ...this.labels.map(([key]) => key).sort()], this.groupKey() || 'none');
		$('filters').replaceChildren(...state.all('where').map(condition => Object.assign(element('button', 'code', `${printable(condition)} \u00d7`), {
			type: 'button', title: 'Remove this filter',
			onclick: () => {
				state.set({ where: state.all('where').filter(other => other !== condition) });
				$('filter').focus();
			},
		})));
		for (const keys of [SELECTION, BASE]) {
			state.range(keys)?.forEach((ms, end) => {
				const input = $(keys[end]);
				if (input.dataset.ms !== String(ms)) { // or else it may be being typed in
					input.value = timeText(input.dataset.ms = ms);
					input.removeAttribute('aria-invalid');
				}
			});
		}
		$('length').textContent = selection ? amountText((selection[1] - selection[0]) * 1e6, QUANTITY_TIME) : '';
		$('base').hidden = $('normalize').hidden = !isComparing;
		$('compare').setAttribute('aria-pressed', isComparing);
		for (const key of ['no_kernel', 'normalize'])
			$(key).setAttribute('aria-pressed', !!state.get(key));
	}

	showOverview() {
		const { data, series } = this.timeline, key = this.groupKey();
		$('host').textContent = printable([data.host, data.cpus && countText(Number(data.cpus), 'CPU')].filter(Boolean).join(' \u00b7 '));
		$('timeline-title').textContent = `${data.type === 'cpu' ? 'CPU' : printable(data.type)} over time`;
		$('timeline-note').textContent = [
			data.unread_files ? `Estimated from ${countText(data.files - data.unread_files, 'window')} of ${data.files.toLocaleString('en')}; reading the rest\u2026`
				: 'Drag to choose a range',
			data.damaged_files && `${countText(data.damaged_files, 'file')} could not be read`,
			data.ignored.length && `Zoom in for this chart to follow ${printable(data.ignored.join(', '))}`,
			data.lacks_stack_label && `Zoom in for this chart to be split by ${printable(key)}`,
		].filter(Boolean).join(' \u00b7 ');
		$('legend').replaceChildren(...series.map(({ name, title, colour }) => {
			const button = element('button', '', swatch(colour), title);
			button.disabled = !key || name === null || name === '(none)';
			button.title = button.disabled ? title : `Only ${title}; with Shift, all but it`;
			button.onclick = event => this.addFilter(equality(key, name, event.shiftKey));
			return button;
		}));
	}
}
