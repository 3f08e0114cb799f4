// Connects the parts. A saved page has one graph inside it; a served one asks for them.
const TABLE_DELAY_MS = 150;

const page = {
	graph: null,

	start() {
		const embedded = $('embedded');
		document.body.classList.toggle('embedded', !!embedded);
		this.flame = new Flame($('flame'), $('flame-scroll'));
		this.table = new FunctionTable();
		this.store = embedded ? null : new StoreView(graph => this.showGraph(graph));
		this.connect();
		state.listener = () => this.update();
		(onpopstate = () => {
			state.read();
			this.update();
		})();
		if (!embedded)
			return;
		this.showGraph(new Graph(JSON.parse(embedded.textContent)));
		const { hosts, range } = this.graph.data.sides[0].summary;
		const times = range && [range.start_ns, range.end_ns].map(ns => timeText(ns / 1e6).slice(0, 19)).join(' to ');
		$('host').textContent = printable([hosts.join(', '), times].filter(Boolean).join(' \u00b7 '));
		document.body.setAttribute('aria-busy', false);
	},

	connect() {
		const invert = () => state.set({ inverted: !state.get('inverted'), zoom: '' });
		$('inverted').onclick = invert;
		$('reset').onclick = () => state.set({ zoom: '' });
		$('search').oninput = () => state.set({ search: $('search').value }, false);
		$('theme').onclick = () => setTheme(remembered('theme', isDark() ? 'light' : 'dark'));
		const shortcuts = {
			'/': () => $('search').select(), i: invert, g: () => $('flame').focus(), '?': () => $('keys').togglePopover(),
			...this.store && { t: () => $('timeline').focus(), f: () => $('filter').focus(), c: () => $('compare').click() },
		};
		onkeydown = event => {
			const isTyping = event.target.matches?.('input, select');
			if (isTyping && event.key === 'Escape')
				event.target.blur();
			if (isTyping || event.altKey || event.ctrlKey || event.metaKey || !Object.hasOwn(shortcuts, event.key))
				return;
			event.preventDefault();
			if (event.key === '/')
				$('search').focus();
			shortcuts[event.key]();
		};
	},

	showGraph(graph) {
		this.graph = graph;
		this.found = null;
		const { type, sides } = graph.data, { stacks, recorded_ns } = sides[0].summary;
		const total = graph.main.total[0], change = total - graph.base.total[0], rare = rareShare(graph);
		$('results').classList.toggle('diff', graph.isDiff);
		$('flame-title').textContent = graph.isDiff ? 'Differential flame graph' : 'Flame graph';
		$('total').textContent = [
			stacks || total || graph.isDiff ? `${graph.amount(total)} ${printable(type)}` : 'No samples',
			graph.isDiff ? `${signed(percentText(change, graph.whole), change)} on the base`
				: type === 'cpu' && recorded_ns && total && countText(Number(threeDigits(total / recorded_ns)), 'CPU'),
			!graph.isDiff && stacks && type !== 'samples' && countText(stacks, 'sample'),
			rare && `${rare} in ${RARE_FRAME}`,
		].filter(Boolean).join(' \u00b7 ');
		showQuality(graph);
		this.showResults();
	},

	showResults() {
		const { graph } = this, text = state.get('search'), isInverted = !!state.get('inverted');
		if ($('search').value !== text)
			$('search').value = text;
		$('inverted').setAttribute('aria-pressed', isInverted);
		$('reset').disabled = !state.get('zoom');
		if (!graph)
			return;
		if (text !== this.found?.text)
			this.found = { text, ...text && graph.search(text) };
		const { matches, main, base } = this.found;
		$('matched').value = !text ? '' : `${percentText(main, graph.main.total[0])} matched` +
			(graph.isDiff ? `, from ${percentText(base, graph.base.total[0])}` : '');
		const { focus, graph: shown } = this.flame;
		this.flame.show(graph, isInverted, state.get('zoom'), this.found);
		$('kinds').replaceChildren(...this.flame.legend());
		const showTable = () => this.table.show(graph, state.get('sort'), matches, state.get('function'));
		clearTimeout(this.tableTimer);
		if (shown === graph && focus !== this.flame.focus) // a zoom is painted first
			this.tableTimer = setTimeout(showTable, TABLE_DELAY_MS);
		else
			showTable();
	},

	update() {
		this.store?.update();
		this.showResults();
	},
};

function setTheme(chosen) {
	document.documentElement.classList.toggle('dark', chosen ? chosen === 'dark' : systemTheme.matches);
	page.store?.timeline.paint();
	if (page.graph)
		page.showResults();
}

const systemTheme = matchMedia('(prefers-color-scheme: dark)');
systemTheme.onchange = () => setTheme(remembered('theme'));
setTheme(remembered('theme'));
addEventListener('DOMContentLoaded', () => page.start());
