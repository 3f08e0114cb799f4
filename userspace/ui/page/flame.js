// The flame graph. Only the rows in view are painted, so depth costs nothing.
const ROW_HEIGHT = 19, NARROWEST_BOX = 2;

/** Hue, saturation, and lightness on light and on dark. */
const SORT_COLOURS = {
	native: [28, 88, 72, 36], inlined: [44, 84, 70, 30], kernel: [198, 56, 72, 33], unnamed: [28, 22, 76, 33],
	truncated: [355, 62, 80, 38], other: [220, 8, 80, 30], group: [220, 14, 87, 27],
};

function sortColour(sort, variation = 0.5) {
	const [hue, saturation, light, dark] = Object.hasOwn(SORT_COLOURS, sort) ? SORT_COLOURS[sort]
		: [88 + hashOf(sort) % 5 * 18, 46, 68, 30];
	const shift = sort === 'group' ? 0 : variation - 0.5;
	return `hsl(${hue + 14 * shift} ${isDark() ? saturation * 0.8 : saturation}% ${(isDark() ? dark : light) + 7 * shift}%)`;
}

/** `change` is from -1, gone, to 1, new. */
function changeColour(change) {
	const strength = Math.abs(change), hue = change > 0 ? 6 : 214;
	return `hsl(${hue} ${Math.sqrt(strength) * (isDark() ? 64 : 88)}% ${isDark() ? 26 + 16 * strength : 89 - 23 * strength}%)`;
}

const matchColour = () => isDark() ? '#9a4fd6' : '#d196f5';

class Flame {
	constructor(canvas, scroller) {
		Object.assign(this, { canvas, scroller, graph: null, rows: [], matches: null, cursor: null, hovered: null });
		scroller.onscroll = () => this.paint();
		new ResizeObserver(() => canvas.clientWidth !== this.width ? this.layOut()
			: canvas.clientHeight !== scroller.clientHeight && this.paint()).observe(scroller);
		canvas.onpointermove = event => this.hover(event, this.boxAt(event));
		canvas.onpointerleave = event => this.hover(event, null);
		canvas.onclick = event => this.zoomTo(this.boxAt(event));
		canvas.onkeydown = event => this.press(event);
		canvas.onfocus = canvas.onblur = () => this.paint();
	}

	/** A zoom is kept as the names on its way, so that it outlives a change of range. */
	stepOf(box) { return hashOf(this.graph.names[this.graph.name[box.node]]).toString(36); }

	show(graph, isInverted, zoom, { matches, within }) {
		const before = this.focus;
		Object.assign(this, { graph, isInverted, matches, within: isInverted ? null : within, focus: graph.root(isInverted) });
		for (const step of zoom.split('.').filter(Boolean)) {
			const child = graph.childrenOf(this.focus).find(box => this.stepOf(box) === step);
			if (!child)
				break;
			this.focus = child;
		}
		if (this.focus === before)
			return this.paint();
		this.cursor = this.focus;
		this.hovered = null;
		this.layOut();
		this.scroller.scrollTop = (this.focus.depth - 4) * ROW_HEIGHT;
		this.describe();
	}

	zoomTo(box) {
		if (!box)
			return;
		const steps = [];
		for (let above = box; above.parent; above = above.parent)
			steps.push(this.stepOf(above));
		const name = this.graph.name[box.node];
		showTip();
		state.set({
			zoom: steps.reverse().join('.'),
			function: box.parent && !this.graph.isGroup[name] && this.graph.names[name],
		});
	}

	layOut() {
		this.width = this.canvas.clientWidth;
		if (!this.graph)
			return;
		const rows = this.rows = [], scale = this.width / (widthOf(this.focus) || 1);
		for (let box = this.focus; box; box = box.parent)
			rows[box.depth] = [{ box, x: 0, width: this.width }];
		while (rows.at(-1).length) {
			const row = [];
			for (const above of rows.at(-1))
				if (above.box)
					this.layOutChildren(above, scale, row);
			rows.push(row);
		}
		rows.pop();
		this.canvas.parentNode.style.height = `${Math.max(rows.length, 8) * ROW_HEIGHT}px`;
		this.paint();
	}

	/** Those too narrow to see become one cell without a box. */
	layOutChildren(above, scale, row) {
		let x = above.x, rest = 0;
		for (const box of this.graph.childrenOf(above.box)) {
			const width = widthOf(box) * scale;
			if (width < NARROWEST_BOX) {
				rest += width;
			} else {
				row.push({ box, x, width });
				x += width;
			}
		}
		if (rest >= NARROWEST_BOX)
			row.push({ box: null, x, width: rest });
	}

	colourOf(box) {
		const { graph } = this, name = graph.name[box.node];
		if (this.matches?.[name])
			return matchColour();
		if (box.theme !== isDark()) {
			box.theme = isDark();
			box.colour = graph.isDiff ? changeColour((box.main - box.base) / (Math.max(box.main, box.base) || 1))
				: sortColour(graph.sortOf(box.node), hashOf(graph.names[name]) % 97 / 97);
		}
		return box.colour;
	}

	paint() {
		if (!this.graph)
			return;
		const top = this.scroller.scrollTop, height = this.scroller.clientHeight;
		const context = prepareCanvas(this.canvas, height), { graph } = this;
		const ink = isDark() ? '#f6f3ee' : '#26190d', faint = themeValue('faint');
		context.font = `11px ${themeValue('code')}`;
		const letter = context.measureText('m').width;
		const marked = this.canvas.matches(':focus-visible') ? this.cursor : null;
		const first = Math.floor(top / ROW_HEIGHT);
		this.rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 1).forEach((row, index) => {
			const y = Math.round((first + index) * ROW_HEIGHT - top);
			for (const { box, x, width } of row) {
				const left = Math.round(x), inner = Math.max(Math.round(x + width) - left - 1, 1);
				const isDim = box && (this.matches ? !this.matches[graph.name[box.node]] : box.depth < this.focus.depth);
				context.globalAlpha = isDim ? 0.5 : 1;
				context.fillStyle = box ? this.colourOf(box) : faint;
				context.fillRect(left, y, inner, ROW_HEIGHT - 1);
				if (box && isDim && this.within?.[box.node] > 0) { // matches may be too narrow to see
					context.globalAlpha = 1;
					context.fillStyle = matchColour();
					context.fillRect(left, y + ROW_HEIGHT - 4, Math.max(inner * this.within[box.node] / widthOf(box), 1), 3);
				}
				context.globalAlpha = isDim ? 0.75 : 1;
				context.fillStyle = context.strokeStyle = ink;
				const room = Math.floor((inner - 7) / letter);
				if (box && room >= 3) {
					const name = graph.captionOf(box.node);
					context.fillText(name.length > room ? `${name.slice(0, room - 1)}\u2026` : name,
						left + 4, y + ROW_HEIGHT / 2, inner - 6);
				}
				if (box && (box === marked || box === this.hovered)) {
					const line = context.lineWidth = box === marked ? 2 : 1;
					context.globalAlpha = 1;
					context.strokeRect(left + line / 2, y + line / 2, inner - line, ROW_HEIGHT - 1 - line);
				}
			}
		});
		context.globalAlpha = 1;
	}

	boxAt(event) {
		const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
		return row?.find(({ x, width }) => event.offsetX >= x && event.offsetX < x + width)?.box ?? null;
	}

	/** Pairs of a title and a figure. */
	figuresOf(box) {
		const { graph } = this, share = value => `${graph.amount(value)} (${percentText(value, graph.whole)})`;
		if (graph.isDiff) {
			const change = box.main - box.base;
			const ratio = !box.base ? 'new' : !box.main ? 'gone' : signed(percentText(change, box.base), change);
			return [['Change', `${signed(graph.amount(change), change)} (${ratio})`],
				['Selection', graph.amount(box.main)], ['Base', graph.amount(box.base)]];
		}
		return this.isInverted ? [['Total', share(box.main)]]
			: [['Total', share(box.main)], ['Self', share(graph.main.self[box.node])]];
	}

	hover(event, box) {
		if (box !== this.hovered) {
			this.hovered = box;
			this.canvas.style.cursor = box ? 'pointer' : '';
			this.paint();
		}
		if (!box)
			return showTip();
		const { graph } = this, { binary, kind } = graph.placeOf(box.node);
		const sort = graph.sortOf(box.node);
		showTip(event, element('b', 'code', graph.names[graph.name[box.node]]),
			element('div', 'code quiet', graph.sourceOf(box.node)),
			element('div', 'quiet', sort === 'group' ? '' : (kind === KIND_NATIVE || kind === KIND_GO) && binary ? `${sort}, in ${printable(binary)}` : sort),
			...this.figuresOf(box).map(([title, figure]) => pair([title], figure)));
	}

	describe() {
		const { graph, cursor } = this;
		$('frame').replaceChildren(element('span', 'code', graph.names[graph.name[cursor.node]]),
			...[...this.figuresOf(cursor).map(figure => figure.join(' ')), graph.sourceOf(cursor.node)]
				.filter(Boolean).map(part => ` \u00b7 ${part}`));
	}

	press(event) {
		if (!this.graph || event.altKey || event.ctrlKey || event.metaKey)
			return;
		const { cursor } = this, boxesAt = depth => (this.rows[depth] ?? []).map(cell => cell.box).filter(Boolean);
		const row = boxesAt(cursor.depth);
		const moves = {
			ArrowUp: cursor.parent,
			ArrowDown: boxesAt(cursor.depth + 1).find(box => box.parent === cursor),
			ArrowLeft: row[row.indexOf(cursor) - 1],
			ArrowRight: row[row.indexOf(cursor) + 1],
		};
		const zooms = { Enter: cursor, ' ': cursor, Backspace: this.focus.parent, Escape: this.graph.root(this.isInverted) };
		if (!(event.key in moves || event.key in zooms))
			return;
		event.preventDefault();
		if (event.key in zooms)
			return this.zoomTo(zooms[event.key]);
		this.cursor = moves[event.key] ?? cursor;
		const y = this.cursor.depth * ROW_HEIGHT;
		this.scroller.scrollTop = clamp(this.scroller.scrollTop, y + ROW_HEIGHT - this.scroller.clientHeight, y);
		this.paint();
		this.describe();
	}

	legend() {
		const { graph } = this, entry = (colour, text) => element('span', '', swatch(colour), text);
		if (graph.isDiff)
			return [entry(changeColour(-1), 'less than in the base'), entry(changeColour(0), 'the same'), entry(changeColour(1), 'more')];
		graph.sorts ??= [...new Set([...new Map(graph.data.place.map((place, node) => [place, node])).values()]
			.map(node => graph.sortOf(node)))].filter(sort => sort !== 'group' && sort !== 'other').sort();
		return graph.sorts.slice(0, 12).map(sort => entry(sortColour(sort), sort));
	}
}
