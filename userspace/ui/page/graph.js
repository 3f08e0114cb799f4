// A call tree as graph.c writes it, depth first. Boxes are made only for the nodes that get drawn.
const KIND_NATIVE = 0, KIND_KERNEL = 1, KIND_SYNTHETIC = 2, KIND_RUNTIME = 3, KIND_GO = 4; // as enum wick_frame_kind
const RARE_FRAME = '[rare calls]';

class Graph {
	constructor(data) {
		this.data = data;
		this.name = data.name;
		this.names = data.names.map(printable);
		this.names[0] = 'all';
		this.count = data.depth.length;
		this.isDiff = data.sides.length > 1;
		this.parent = new Int32Array(this.count);
		this.end = new Int32Array(this.count); // one past the node's last descendant
		const path = [];
		for (let node = 0; node < this.count; node++) {
			path[data.depth[node]] = node;
			this.parent[node] = node ? path[data.depth[node] - 1] : -1;
			this.end[node] = node + 1;
		}
		for (let node = this.count - 1; node > 0; node--)
			this.end[this.parent[node]] = Math.max(this.end[this.parent[node]], this.end[node]);
		[this.main, this.base] = [0, 1].map(side => this.sum(data.sides[side]));
		this.isGroup = new Uint8Array(this.names.length);
		for (let node = 1; data.group_keys && node < this.count; node = this.end[node])
			this.isGroup[this.name[node]] = 1;
		this.roots = [];
	}

	sum(side) {
		const self = new Float64Array(this.count);
		for (let node = 0; side && node < this.count; node++)
			self[node] = side.self[node] * side.scale * this.data.factor;
		const total = self.slice();
		for (let node = this.count - 1; node > 0; node--)
			total[this.parent[node]] += total[node];
		return { self, total };
	}

	/** In a comparison, per second where the files tell their lengths. */
	amount(value) {
		const rate = this.data.rate_ns;
		return amountText(rate ? value * 1e9 / rate : value, this.data.quantity) + (rate && value ? '/s' : '');
	}

	/** What percentages are of. */
	get whole() { return this.base.total[0] || this.main.total[0]; }

	placeOf(node) {
		const [kind, binary, file, line, isInlined] = this.data.places[this.data.place[node]];
		const { paths } = this.data;
		return { kind, line, isInlined, binary: paths[binary], file: paths[file] };
	}

	/** How the legend and the tip describe a node, which also decides its colour. */
	sortOf(node) {
		const { kind, binary, isInlined } = this.placeOf(node), name = this.names[this.name[node]];
		if (!node || this.isGroup[this.name[node]])
			return 'group';
		if (kind === KIND_SYNTHETIC)
			return name.startsWith('[truncated') ? 'truncated' : 'other';
		if (kind === KIND_RUNTIME)
			return `${printable(binary.slice('[runtime:'.length, -1))} code`;
		if (kind === KIND_KERNEL)
			return 'kernel';
		if (kind === KIND_GO)
			return 'go code';
		return /\+0x[0-9a-f]+$|^\[.*\]$/.test(name) ? 'unnamed' : isInlined ? 'inlined' : 'native';
	}

	/** What a box reads: a group's value alone, since its key is the same everywhere. */
	captionOf(node) {
		const name = this.names[this.name[node]];
		return this.isGroup[this.name[node]] && this.data.group_keys === 1 ? name.slice(name.indexOf('=') + 1) : name;
	}

	sourceOf(node) {
		const { file, line } = this.placeOf(node);
		return file && printable(line ? `${file}:${line}` : file);
	}

	root(isInverted) {
		return this.roots[+isInverted] ??= {
			...this.box(0, null), isInverted,
			members: isInverted ? this.leaves() : null,
		};
	}

	box(node, parent, main = this.main.total[node], base = this.base.total[node]) {
		return { node, parent, main, base, depth: parent ? parent.depth + 1 : 0, children: null, members: null };
	}

	/** Pairs of the node that a box would show next, and the one whose own weight it carries. */
	leaves() {
		const members = [];
		for (let node = 1; node < this.count; node++)
			if (this.main.self[node] || this.base.self[node])
				members.push(node, node);
		return members;
	}

	/** Widest first. */
	childrenOf(box) {
		return box.children ??= (box.members ? this.callersOf(box) : this.calleesOf(box))
			.sort((a, b) => widthOf(b) - widthOf(a));
	}

	calleesOf(box) {
		const children = [];
		for (let node = box.node + 1; node < this.end[box.node]; node = this.end[node])
			children.push(this.box(node, box));
		return children;
	}

	callersOf(box) {
		const byName = new Map(), { members } = box;
		for (let i = 0; i < members.length; i += 2) {
			const node = members[i], leaf = members[i + 1];
			let child = byName.get(this.name[node]);
			if (!child) {
				byName.set(this.name[node], child = this.box(node, box, 0, 0));
				child.members = [];
			}
			child.main += this.main.self[leaf];
			child.base += this.base.self[leaf];
			if (this.parent[node] > 0)
				child.members.push(this.parent[node], leaf);
		}
		box.members = [];
		return [...byName.values()];
	}

	/** Flags by name, and the weight of the samples that have a match, each counted once. */
	search(text) {
		let pattern;
		try {
			pattern = new RegExp(text, 'i');
		} catch {
			pattern = null; // such as "operator++"
		}
		const literal = text.toLowerCase(), matches = new Uint8Array(this.names.length);
		for (let name = 1; name < matches.length; name++)
			matches[name] = pattern?.test(this.names[name]) || this.names[name].toLowerCase().includes(literal);
		const within = new Float64Array(this.count); // by node: the width of the matches at or below it
		for (let node = this.count - 1; node > 0; node--) {
			if (matches[this.name[node]])
				within[node] = this.main.total[node] + this.base.total[node];
			within[this.parent[node]] += within[node];
		}
		return { matches, within, ...this.weigh(matches) };
	}

	weigh(flags) {
		let main = 0, base = 0;
		for (let node = 1; node < this.count; node = flags[this.name[node]] ? this.end[node] : node + 1) {
			if (flags[this.name[node]]) {
				main += this.main.total[node];
				base += this.base.total[node];
			}
		}
		return { main, base };
	}

	/** Add a node's total to its row, unless a caller of it has been: recursion counts once. */
	credit(rows, name, node, example = node) {
		let row = rows.get(name);
		if (!row)
			rows.set(name, row = { name, node: example, heaviest: 0, until: 0, self: 0, total: 0, baseSelf: 0, baseTotal: 0 });
		row.self += this.main.self[node];
		row.baseSelf += this.base.self[node];
		if (node < row.until)
			return;
		row.until = this.end[node];
		row.total += this.main.total[node];
		row.baseTotal += this.base.total[node];
		if (this.main.total[node] > row.heaviest)
			[row.heaviest, row.node] = [this.main.total[node], example];
	}

	get functions() {
		if (!this.rows) {
			this.rows = new Map();
			for (let node = 1; node < this.count; node++)
				if (!this.isGroup[this.name[node]])
					this.credit(this.rows, this.name[node], node);
		}
		return this.rows;
	}

	neighboursOf(name) {
		const callers = new Map(), callees = new Map();
		for (let node = 1; node < this.count; node++) {
			const parent = this.parent[node], above = this.name[parent];
			if (this.name[node] === name && parent && !this.isGroup[above])
				this.credit(callers, above, node, parent);
			if (above === name)
				this.credit(callees, this.name[node], node);
		}
		return { callers: [...callers.values()], callees: [...callees.values()] };
	}
}

/** Both sides give a box width, so that what has gone is seen as well as what is new. */
const widthOf = box => Math.abs(box.main) + Math.abs(box.base);
