// The table of functions, and the callers and callees of one.
const ROWS_AT_ONCE = 100;

class FunctionTable {
	constructor() {
		this.limit = ROWS_AT_ONCE;
		$('more').onclick = () => {
			this.limit *= 4;
			this.fill();
		};
	}

	/** In a comparison, the change. */
	static valueOf(row, column) { return column === 'self' ? row.self - row.baseSelf : row.total - row.baseTotal; }

	numberCell(row, column, whole = this.graph.whole) {
		const { graph } = this, value = FunctionTable.valueOf(row, column);
		const sign = text => graph.isDiff ? signed(text, value) : text;
		const cell = element('td', `number ${!graph.isDiff || !value ? '' : value > 0 ? 'more' : 'less'}`,
			sign(graph.amount(value)), ' ', element('span', '', sign(percentText(value, whole))));
		cell.style.setProperty('--share', percentText(graph.isDiff ? 0 : value, whole));
		return cell;
	}

	/** One stop for Tab; the arrows move within. */
	rowsOf(rows, cellsOf) {
		const { graph } = this;
		return rows.map((row, index) => {
			const name = graph.names[row.name];
			const line = element('tr', '', ...cellsOf(row),
				element('td', '', swatch(sortColour(graph.sortOf(row.node))), element('span', 'code', name)));
			line.title = `${name}\n${graph.sourceOf(row.node)}`;
			line.tabIndex = index ? -1 : 0;
			line.dataset.name = row.name;
			line.onclick = () => {
				const isNeighbour = $('neighbours').contains(line);
				state.set({ function: name });
				if (isNeighbour)
					$('neighbours').querySelector('tr')?.focus();
			};
			line.onkeydown = event => {
				const actions = {
					ArrowDown: () => line.nextSibling?.focus(),
					ArrowUp: () => line.previousSibling?.focus(),
					Enter: line.onclick,
				};
				if (event.key in actions) {
					event.preventDefault();
					actions[event.key]();
				}
			};
			return line;
		});
	}

	/** `order` is a column, after a minus sign if it runs the unusual way. */
	show(graph, order, matches, chosen) {
		const inputs = [graph, order, matches, isDark()];
		if (inputs.some((input, i) => input !== this.inputs?.[i])) {
			Object.assign(this, { inputs, graph, limit: ROWS_AT_ONCE });
			this.sort(order, matches);
			this.fill();
		}
		this.choose(graph.functions.get(graph.names.indexOf(chosen)) ?? this.rows[0]);
	}

	sort(order, matches) {
		const { graph } = this, isReversed = order.startsWith('-'), column = order.replace('-', '') || 'self';
		const weight = (row, by) => Math.abs(FunctionTable.valueOf(row, by));
		const byName = (a, b) => graph.names[a.name] < graph.names[b.name] ? -1 : 1;
		const byWeight = (a, b) => weight(b, column) - weight(a, column) || weight(b, 'total') - weight(a, 'total');
		this.rows = [...graph.functions.values()].filter(row => !matches || matches[row.name])
			.sort(column === 'name' ? byName : byWeight);
		if (isReversed)
			this.rows.reverse();
		const titles = { self: graph.isDiff ? 'Self change' : 'Self', total: graph.isDiff ? 'Total change' : 'Total', name: 'Function' };
		const focused = $('functions').tHead.querySelector(':focus')?.id;
		$('functions').tHead.replaceChildren(element('tr', '', ...Object.entries(titles).map(([key, title]) => {
			const button = element('button', '', title), heading = element('th', '', button);
			button.id = `sort-${key}`;
			button.onclick = () => state.set({ sort: key === column && !isReversed ? `-${key}` : key }, false);
			if (key === column)
				heading.setAttribute('aria-sort', (key === 'name') === isReversed ? 'descending' : 'ascending');
			return heading;
		})));
		if (focused)
			$(focused).focus();
	}

	fill() {
		$('functions').tBodies[0].replaceChildren(...this.rowsOf(this.rows.slice(0, this.limit),
			row => [this.numberCell(row, 'self'), this.numberCell(row, 'total')]));
		$('more').hidden = this.rows.length <= this.limit;
		const all = this.graph.functions.size.toLocaleString('en');
		$('function-count').textContent = this.rows.length < this.graph.functions.size ? `${this.rows.length.toLocaleString('en')} of ${all}` : all;
	}

	choose(chosen) {
		const { graph } = this, body = $('functions').tBodies[0];
		body.querySelector('[aria-current]')?.removeAttribute('aria-current');
		body.querySelector(`[data-name="${chosen?.name}"]`)?.setAttribute('aria-current', 'true');
		$('chosen').textContent = $('chosen').title = chosen ? graph.names[chosen.name] : 'No function';
		if (!chosen)
			return $('neighbours').replaceChildren();
		const weight = row => Math.abs(FunctionTable.valueOf(row, 'total'));
		const list = (title, rows) => [element('h3', '', title), !rows.length ? element('p', 'quiet', 'None')
			: element('div', `scroll ${title.toLowerCase()}`, element('table', '', element('tbody', '',
				...this.rowsOf(rows.sort((a, b) => weight(b) - weight(a)).slice(0, ROWS_AT_ONCE),
					row => [this.numberCell(row, 'total', chosen.baseTotal || chosen.total)]))))];
		const { callers, callees } = graph.neighboursOf(chosen.name);
		$('neighbours').replaceChildren(element('p', 'code quiet', graph.sourceOf(chosen.node)),
			...list('Callers', callers), ...list('Callees', callees));
	}
}
