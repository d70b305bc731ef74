// @ts-check
// Charts of columns, laid out by the browser so that they fit any width.
/** @import {Figure} from '../types' */
import { el } from './dom.js';

/**
 * @typedef {object} Column
 * @property {string} label Its name on the axis.
 * @property {() => string[]} tip The lines shown under the pointer.
 * @property {[string, number][]} [parts] Classes and amounts, from the bottom.
 * @property {string[]} [marks] Classes of the marks above it.
 * @property {Figure} [point] The height of a line.
 */

const STEPS = 4;

/** Returns a round number, at least `most`, that divides into round steps. @param {number} most */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(most / STEPS));
  return STEPS * power * ([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find(n => STEPS * power * n >= most) ?? 10);
}

/** Joins the points of adjacent columns. @param {Column[]} columns @param {number} top */
function line(columns, top) {
  const namespace = 'http://www.w3.org/2000/svg';
  const svg = document.createElementNS(namespace, 'svg');
  svg.setAttribute('viewBox', `0 0 ${columns.length} 1`);
  svg.setAttribute('preserveAspectRatio', 'none');
  for (const kind of ['line', 'dots']) {
    const path = svg.appendChild(document.createElementNS(namespace, 'path'));
    path.setAttribute('class', kind);
    path.setAttribute('d', columns.map(({ point }, i) => {
      const joined = kind === 'line' && columns[i - 1]?.point != null;
      return point == null ? '' : `${joined ? 'L' : 'M'}${i + 0.5} ${1 - point / top}h0`;
    }).join(''));
  }
  return svg;
}

/**
 * @param {string} title What the chart shows, for those who cannot see it.
 * @param {Column[]} columns
 * @param {(n: number) => string} format Writes a value of the scale.
 * @param {number} labels About how many columns are named on the axis.
 */
export function chart(title, columns, format, labels) {
  const top = ceiling(Math.max(...columns.map(c => (c.parts ?? []).reduce((sum, [, n]) => sum + n, 0))) || 1);
  const plot = el('.plot');
  const axis = el('.axis');
  const tip = el('.tip');
  const every = Math.ceil(columns.length / labels);
  tip.hidden = true;
  columns.forEach((column, i) => {
    const node = plot.appendChild(el('.column'));
    for (const [kind, amount] of column.parts ?? []) {
      if (amount > 0) node.appendChild(el(`b.${kind}`)).style.height = `${(100 * amount) / top}%`;
    }
    node.append(...(column.marks ?? []).map(kind => el(`i.${kind}`)));
    node.onpointerenter = () => {
      const x = plot.offsetLeft + node.offsetLeft;
      const leftHalf = i < columns.length / 2;
      tip.replaceChildren(...column.tip().map(text => el('p', text)));
      Object.assign(tip.style, { left: `${leftHalf ? x + node.offsetWidth + 8 : x - 8}px`, translate: leftHalf ? '0' : '-100%' });
      tip.hidden = false;
    };
    if (i % every === 0) axis.appendChild(el('span', column.label)).style.left = `${(100 * (i + 0.5)) / columns.length}%`;
  });
  plot.onpointerleave = () => { tip.hidden = true; };
  if (columns.some(c => c.point != null)) plot.append(line(columns, top));
  const scale = el('.scale', Array.from({ length: STEPS + 1 }, (_, i) => el('span', format((top * i) / STEPS))));
  return Object.assign(el('.chart', scale, plot, axis, tip), { role: 'img', ariaLabel: title });
}
