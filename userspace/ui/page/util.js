// Elements, numbers, times and the state in the address. Text only ever becomes text nodes.
const $ = id => document.getElementById(id);

function element(tag, className, ...children) {
	const made = document.createElement(tag);
	if (className)
		made.className = className;
	made.append(...children);
	return made;
}

function swatch(colour) {
	const made = element('span', 'swatch');
	made.style.background = colour;
	return made;
}

const pair = (left, right) => element('div', 'pair', element('span', 'quiet', ...left), element('span', '', right));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const isDark = () => document.documentElement.classList.contains('dark');
const themeValue = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Control characters, and those that reorder text, as escapes. */
const printable = text => text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
	character => `\\u{${character.codePointAt(0).toString(16)}}`);

function hashOf(text) {
	let hash = 2166136261;
	for (let i = 0; i < text.length; i++)
		hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
	return hash >>> 0;
}

/** Size a canvas for the screen, and clear it. */
function prepareCanvas(canvas, height) {
	const width = canvas.clientWidth, ratio = devicePixelRatio;
	canvas.style.height = `${height}px`;
	if (canvas.width !== Math.round(width * ratio) || canvas.height !== Math.round(height * ratio)) {
		canvas.width = Math.round(width * ratio);
		canvas.height = Math.round(height * ratio);
	}
	const context = canvas.getContext('2d');
	context.setTransform(ratio, 0, 0, ratio, 0, 0);
	context.clearRect(0, 0, width, height);
	context.textBaseline = 'middle';
	context.textAlign = 'left';
	return context;
}

function showTip(event, ...children) {
	const tip = $('tip');
	tip.hidden = !children.length;
	tip.replaceChildren(...children);
	if (tip.hidden)
		return;
	const place = (at, size, room) => `${Math.max(4, at + 16 + size > room ? at - 12 - size : at + 16)}px`;
	tip.style.left = place(event.clientX, tip.offsetWidth, document.documentElement.clientWidth);
	tip.style.top = place(event.clientY, tip.offsetHeight, innerHeight);
}

// As enum quantity.
const QUANTITY_TIME = 1, QUANTITY_BYTES = 2;
const STEPS = [
	[[1e9, 'G'], [1e6, 'M'], [1e4, 'k', 1e3], [0, '', 1]],
	[[3600e9, ' h'], [120e9, ' min', 60e9], [1e9, ' s'], [1e6, ' ms'], [1e3, ' \u00b5s'], [0, ' ns', 1]],
	[[2 ** 40, ' TiB'], [2 ** 30, ' GiB'], [2 ** 20, ' MiB'], [2 ** 10, ' KiB'], [0, ' B', 1]],
];

const threeDigits = value => String(Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));

/** `value` is in nanoseconds, bytes or no unit. */
function amountText(value, quantity) {
	const [from, suffix, divisor = from] = STEPS[quantity].find(([least]) => Math.abs(value) >= least);
	return value ? threeDigits(value / divisor) + suffix : '0';
}

function percentText(part, whole) {
	const percent = whole ? 100 * part / whole : 0;
	return `${percent.toFixed(percent && Math.abs(percent) < 1 ? 2 : 1)}%`;
}

const signed = (text, value) => value > 0 ? `+${text}` : text;
const countText = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** Local time, as 2027-01-02 14:02:30.500. */
function timeText(ms) {
	const date = new Date(Math.round(ms));
	return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 23).replace('T', ' ');
}

/** A date, a time or both. A lone time is the last such before `latest`. NaN if it is neither. */
function parseTime(typed, latest) {
	const text = typed.trim().toUpperCase().replace(/(^|[ T])(\d:)/, '$10$2');
	if (/^\d\d:\d\d/.test(text)) {
		const on = day => Date.parse(`${timeText(day).slice(0, 10)}T${text}`);
		return on(latest) > latest ? on(latest - 86400e3) : on(latest);
	}
	return /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text.length === 10 ? `${text}T00:00` : text.replace(/ +/, 'T')) : NaN;
}

/** Storage is refused in some frames and for some files. */
function remembered(key, value) {
	try {
		if (value !== undefined)
			localStorage.setItem(key, value);
		return localStorage.getItem(key);
	} catch {
		return value ?? null;
	}
}

/** Everything that the page shows follows from what comes after '#'. */
const state = {
	values: new URLSearchParams(),
	listener: null,
	read() { this.values = new URLSearchParams(location.hash.slice(1)); },
	get(key) { return this.values.get(key) ?? ''; },
	all(key) { return this.values.getAll(key); },
	/** A value that is empty or false is removed. `isStep` gives the Back button a stop. */
	write(changes, isStep) {
		for (const [key, value] of Object.entries(changes)) {
			this.values.delete(key);
			for (const item of [value].flat().filter(Boolean))
				this.values.append(key, item === true ? 1 : item);
		}
		history[isStep ? 'pushState' : 'replaceState'](null, '', `#${this.values}`);
	},
	set(changes, isStep = true) {
		this.write(changes, isStep);
		this.listener();
	},
	/** Two keys that hold Unix seconds, as milliseconds; or null. */
	range([startKey, endKey]) {
		const range = [startKey, endKey].map(key => Math.round(this.get(key) * 1000));
		return range[0] > 0 && range[0] < range[1] && range[1] < 9e12 ? range : null;
	},
};

const VIEW = ['from', 'to'], SELECTION = ['since', 'until'], BASE = ['base_since', 'base_until'];

/** The changes to the state that give `keys` this range, or none. */
const rangeChanges = (keys, range) => ({
	[keys[0]]: range && Math.floor(range[0]) / 1000,
	[keys[1]]: range && Math.ceil(range[1]) / 1000,
});
