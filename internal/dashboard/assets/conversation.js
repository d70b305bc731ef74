// @ts-check
/** @import {About, Causes, Conversation, Section, Turn} from '../types' */
import { chart } from './chart.js';
import { card, compact, count, el, exactDollars, legend, link, plural, table, when, words } from './dom.js';
import { explorer } from './explorer.js';
import { causeTitle, figures, misses } from './totals.js';

/** The most turns that the chart and the table show at once. */
const WINDOW = 200;

/** @param {Conversation} c @param {About} about @param {Record<string, string>} query @returns {Section[]} */
export function conversation(c, { causes, stand_downs }, query) {
  const end = Math.min(Math.max(Number(query.until) || Infinity, 1), c.turns.length);
  const start = Math.max(end - WINDOW, 0);
  const shown = c.turns.slice(start, end).map((turn, i) => ({ turn, number: String(c.earlier + start + i + 1) }));
  const paging = () => el('.legend',
    start > 0 && link({ ...query, until: String(start) }, '← Earlier'),
    end < c.turns.length && link({ ...query, until: String(end + WINDOW) }, 'Later →'));
  const loaded = [...new Set(c.turns.flatMap(turn => turn.activations ?? []).map(a => a.tool))];
  const surfaces = [...new Set(c.turns.flatMap(turn => turn.surface ?? []))];
  const surface = surfaces.includes(query.surface) ? query.surface : c.turns.findLast(turn => turn.surface)?.surface;
  const reason = c.turns.findLast(turn => turn.stand_down)?.stand_down ?? '';
  const choices = () => surfaces.length > 1 && el('nav.ranges', surfaces.slice(-8).map(id =>
    Object.assign(link({ ...query, surface: id }, `From turn ${c.earlier + c.turns.findIndex(turn => turn.surface === id) + 1}`), { ariaCurrent: id === surface ? 'true' : null })));
  return [
    { data: [c.id, c.turns.length, c.earlier], build: () => heading(c) },
    { data: c.totals, build: () => figures(c.totals) },
    { data: [c.totals, end], build: () => tokenChart(shown, causes, paging()) },
    {
      data: [surface, surfaces, loaded, reason],
      build: () => (surface ? explorer(c.surfaces[surface], loaded, choices())
        : card('Context explorer', null, el('p.dim', `The model saw the tools as the client sent them. ${stand_downs[reason] ?? words(reason)}`))),
    },
    { data: c.totals.losses, build: () => misses(c.totals, causes, false) },
    { data: [c.totals, end], build: () => turnTable(shown, causes, paging()) },
  ];
}

/** @param {Conversation} c */
function heading(c) {
  const last = c.turns[c.turns.length - 1];
  return el('.heading',
    el('h1', link({}, 'Overview'), el('span.dim', ' / '), c.id),
    el('span', [last.provider, last.api, last.model, c.earlier > 0 && `without its first ${plural(c.earlier, 'request')}`].map(text => text && el('span.tag', text)),
      last.observed && el('span.tag.warn', 'observed only')));
}

/** What happened in a turn, as classes and text. @param {Turn} t @param {Causes} causes */
function events(t, causes) {
  /** @type {[string, string | 0 | false | undefined][]} */
  const all = [
    ['miss', t.status >= 400 && `HTTP ${t.status}`],
    ['miss', t.miss && `Miss: ${causeTitle(causes, t.miss.cause).toLowerCase()}${t.miss.where ? ` (${t.miss.where})` : ''}`],
    ['plain', t.warm_up && 'Warm-up'],
    ['plain', t.hidden_rounds && plural(t.hidden_rounds, 'hidden round') + (t.hidden_duration ? ` (${(t.hidden_duration / 1e9).toFixed(1)} s)` : '')],
    ['plain', t.wait && `Waited ${(t.wait / 1e9).toFixed(1)} s for a sibling`],
    ['plain', t.pruned && `Pruned ${plural(t.pruned, 'token')}`],
    ['warn', t.dropped_reasoning && `Dropped ${plural(t.dropped_reasoning, 'reasoning block')}`],
  ];
  for (const name of t.recoveries ?? []) all.push(['warn', `Recovery: ${words(name)}`]);
  for (const a of t.activations ?? []) all.push(['load', `${a.tool} (${a.trigger})`]);
  for (const query of t.empty_searches ?? []) all.push(['warn', `Found nothing: ${query}`]);
  return all.flatMap(([kind, text]) => (text ? [{ kind, text }] : []));
}

/** @typedef {{turn: Turn, number: string}[]} Shown */

/** @param {Shown} shown @param {Causes} causes @param {HTMLElement} paging */
function tokenChart(shown, causes, paging) {
  const title = 'Prompt tokens by turn';
  const drawing = chart(title, shown.map(({ turn, number }) => {
    const u = turn.usage;
    return {
      label: number,
      parts: [['read', u.cache_read ?? 0], ['write', u.cache_write ?? 0], ['input', u.input ?? 0]],
      marks: [...(turn.activations ? ['load'] : []), ...(turn.miss ? ['miss'] : [])],
      tip: () => [`Turn ${number}`, `Read ${count(u.cache_read)}`, `Written ${count(u.cache_write)}`, `Uncached ${count(u.input)}`, ...events(turn, causes).map(e => e.text)],
    };
  }), compact, 20);
  drawing.classList.add('tall');
  const key = legend([['read', 'Read'], ['write', 'Written'], ['input', 'Uncached'], ['miss', 'Miss'], ['load', 'Tool loaded']]);
  return card(title, key, drawing, el('.heading', el('small', 'A turn with hidden rounds shows the sum of its rounds.'), paging));
}

/** @param {Shown} shown @param {Causes} causes @param {HTMLElement} paging */
function turnTable(shown, causes, paging) {
  return card('Turns', paging, table(['Turn', 'Time', '>Read', '>Written', '>Uncached', '>Output', '>Cost', 'What happened'],
    shown.toReversed().map(({ turn, number }) => [
      number, when(turn.time), count(turn.usage.cache_read), count(turn.usage.cache_write), count(turn.usage.input), count(turn.usage.output),
      exactDollars(turn.cost), events(turn, causes).map(e => el(`span.tag.${e.kind}`, e.text))])));
}
