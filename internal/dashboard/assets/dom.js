// @ts-check
// Elements and figures. Strings only ever become text nodes.
/** @import {Child, Figure} from '../types' */

/** Spells out control characters, and those that reorder a line. @param {string} text */
const visible = text => text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, c => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);

/**
 * @param {string} spec A tag and its classes, such as "p.dim".
 * @param {...(Child | Child[])} children
 */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const node = document.createElement(tag || 'div');
  if (classes.length) node.className = classes.join(' ');
  for (const child of children.flat()) {
    if (child) node.append(typeof child === 'string' ? visible(child) : child);
  }
  return node;
}

/** A link within the dashboard. @param {Record<string, string>} query @param {Child} child */
export function link(query, child) {
  const node = el('a', child);
  node.setAttribute('href', `#${new URLSearchParams(query)}`);
  return node;
}

/** @param {string} id */
export const conversationLink = id => link({ conversation: id }, el('code', id));

/** @param {string} title @param {Child} aside @param {...(Child | Child[])} body */
export const card = (title, aside, ...body) => el('section.card', el('.heading', el('h2', title), aside), ...body);

/**
 * @param {string[]} heads One that starts with ">" heads a column of numbers.
 * @param {(Child | Child[])[][]} rows
 */
export function table(heads, rows) {
  const kinds = heads.map(head => (head.startsWith('>') ? '.number' : ''));
  return el('.scroll', el('table',
    el('thead', el('tr', heads.map((head, i) => el(`th${kinds[i]}`, head.replace('>', ''))))),
    el('tbody', rows.map(row => el('tr', row.map((cell, i) => el(`td${kinds[i]}`, cell)))))));
}

/** A bar of coloured parts. @param {[string, number][]} parts Classes and amounts. @param {number} whole */
export function meter(parts, whole, spec = '.meter') {
  return el(spec, parts.map(([kind, amount]) => {
    const part = el(`b.${kind}`);
    part.style.width = `${whole > 0 ? (100 * amount) / whole : 0}%`;
    return part;
  }));
}

/** @param {[string, string][]} items Classes and their names. */
export const legend = items => el('.legend', items.map(([kind, name]) => el('span', el(`i.${kind}`), name)));

/** @param {Intl.NumberFormatOptions} options @returns {(n: Figure) => string} */
function format(options) {
  const formatter = new Intl.NumberFormat('en-US', options);
  return n => (n === null ? 'unknown' : formatter.format(n));
}

export const count = format({ maximumFractionDigits: 0 });
export const compact = format({ notation: 'compact', maximumSignificantDigits: 3 });
export const percent = format({ style: 'percent', minimumFractionDigits: 1 });
export const roundPercent = format({ style: 'percent' });
const cents = format({ style: 'currency', currency: 'USD' });
export const exactDollars = format({ style: 'currency', currency: 'USD', minimumFractionDigits: 4 });
export const roundDollars = format({ style: 'currency', currency: 'USD', maximumFractionDigits: 5 });

/** @param {Figure} n */
export const dollars = n => (n && Math.abs(n) < 0.01 ? exactDollars(n) : cents(n));

/** @param {number} n @param {string} one */
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

/** @param {string} name A name such as "client_defers". */
export const words = name => name.replaceAll('_', ' ');

export const clock = new Intl.DateTimeFormat(undefined, { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
export const day = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });
const seconds = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

/** @param {string} time */
export function when(time) {
  const date = new Date(time);
  return el('span.whole', date.toDateString() === new Date().toDateString() ? seconds.format(date) : `${day.format(date)}, ${clock.format(date)}`);
}
