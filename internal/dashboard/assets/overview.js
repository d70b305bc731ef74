// @ts-check
/** @import {About, Child, Counts, Listing, Overview, Page, Section, Suggestion, Summary} from '../types' */
/** @import {Column} from './chart.js' */
import { chart } from './chart.js';
import { card, clock, compact, conversationLink, count, day, dollars, el, legend, link, percent, plural, roundDollars, roundPercent, table, when, words } from './dom.js';
import { figures, misses, promptTokens } from './totals.js';

/** @param {Overview} o @param {Page} page @param {About} about @param {Record<string, string>} query @returns {Section[]} */
export function overview(o, page, about, query) {
  if (o.empty) return [{ data: 'empty', build: welcome }];
  return [
    { data: o.range, build: () => el('.heading', el('h1', 'Overview'), ranges(o.range)) },
    { data: o.totals, build: () => figures(o.totals) },
    { data: [o.start, o.points], build: () => el('.columns', costChart(o), rateChart(o)) },
    { data: [o.totals, o.empty_searches], build: () => el('.columns', misses(o.totals, about.causes, true), activity(o, about)) },
    { data: page.suggestions, build: () => page.suggestions.length > 0 && suggestions(page.suggestions) },
    { data: [page, query], build: () => conversations(page, query) },
  ];
}

function welcome() {
  return el('.card.welcome.stack',
    el('h1', 'No requests yet'),
    el('p.dim', 'Send an agent through ccproxy, and this page shows what each request cost, what was saved and why the cache missed. It fills in by itself.'),
    [
      ['Run an agent through a proxy of its own', 'ccproxy wrap -- claude'],
      ['Or point one at this proxy (leave out /anthropic if it has one upstream)', `export ANTHROPIC_BASE_URL=${location.origin}/anthropic`],
      ['Change nothing, and see what would be saved', 'ccproxy wrap --observe -- claude'],
      ['No key at hand? Watch a simulated agent', 'ccproxy demo'],
    ].map(([what, command]) => el('.stack.tight', el('p', what), el('pre', command))));
}

/** @param {string} current */
function ranges(current) {
  return el('nav.ranges', ['hour', 'day', 'week', 'month', 'all'].map(range =>
    Object.assign(link({ range }, range), { ariaCurrent: range === current ? 'true' : null })));
}

/** @param {Overview} o @param {(s: Summary) => Partial<Column> & {lines: (string | false)[]}} draw @returns {Column[]} */
function overTime(o, draw) {
  return o.points.map((s, i) => {
    const start = new Date(Date.parse(o.start) + i * o.step_seconds * 1000);
    const drawn = s ? draw(s) : { lines: [] };
    return {
      ...drawn,
      label: (o.step_seconds < 3600 ? clock : day).format(start),
      tip: () => [`${day.format(start)}, ${clock.format(start)}`, plural(s?.requests ?? 0, 'request'), ...drawn.lines.filter(line => line !== false)],
    };
  });
}

/** Without any price, it counts in plain input tokens. @param {Overview} o */
function costChart(o) {
  const priced = o.totals.cost !== null;
  const unit = priced ? 'dollars' : 'units';
  const write = priced ? dollars : compact;
  const columns = overTime(o, s => {
    const cost = priced ? s.cost : s.units;
    const [saved, would] = [s.saved[unit] ?? 0, s.would_have_saved[unit] ?? 0];
    // A loss, and a saving that was only observed, are parts of what was paid.
    const [extra, avoidable] = [Math.max(-saved, 0), Math.max(would, 0)];
    return {
      parts: [['paid', Math.max((cost ?? 0) - extra - avoidable, 0)], ['would', avoidable], ['extra', extra], ['saved', Math.max(saved, 0)]],
      lines: [`Cost ${write(cost)}`, saved !== 0 && `Saved ${write(saved)} (estimate)`, would !== 0 && `Would have saved ${write(would)}`],
    };
  });
  /** @type {[string, string][]} */
  const kinds = [['paid', 'Cost'], ['saved', 'Saved'], ['extra', 'Extra cost'], ['would', 'Would have saved']];
  const drawn = kinds.filter(([kind]) => columns.some(c => c.parts?.some(([k, n]) => k === kind && n > 0)));
  const title = priced ? 'Cost and estimated saving' : 'Cost and estimated saving, in input tokens';
  return card(title, legend(drawn), chart(title, columns, priced ? roundDollars : compact, 6));
}

/** @param {Overview} o */
function rateChart(o) {
  const columns = overTime(o, s => ({ point: s.cache_rate, lines: [`Cache rate ${percent(s.cache_rate)}`, `Prompt tokens ${count(promptTokens(s.tokens))}`] }));
  return card('Cache rate', el('small', 'tokens read from the cache, of all prompt tokens'), chart('Cache rate over time', columns, roundPercent, 6));
}

/** @param {Counts} counts @param {Record<string, string>} meanings */
const tags = (counts, meanings = {}) => Object.entries(counts).sort(([, a], [, b]) => b - a)
  .map(([name, n]) => Object.assign(el('span.tag', `${words(name)} `, el('b', count(n))), { title: meanings[name] ?? '' }));

/** @param {Overview} o @param {About} about */
function activity({ totals: s, empty_searches }, about) {
  /** @type {[string, false | string | Child[]][]} */
  const facts = [
    ['Tools deferred', `in ${count(s.deferred)} of ${plural(s.requests, 'request')}`],
    ['Not deferred', tags(s.stand_downs, about.stand_downs)],
    ['Tools loaded', tags(s.activations)],
    ['Cache markers added', count(s.markers)],
    ['Waits for a sibling', s.waits > 0 && `${count(s.waits)}, ${s.wait_seconds.toFixed(1)} s in all`],
    ['Pruned', s.pruned_tokens > 0 && plural(s.pruned_tokens, 'token')],
    ['Recoveries', tags(s.recoveries)],
    ['Reasoning dropped', s.dropped_reasoning > 0 && plural(s.dropped_reasoning, 'block')],
    ['Searches that found nothing', count(s.empty_searches)],
  ];
  const rows = facts.filter(([, value]) => value && value.length > 0).map(([name, value]) => el('tr', el('td.dim', name), el('td', value)));
  return card('What the proxy did', null, el('.stack',
    el('table', el('tbody', rows)),
    empty_searches.length > 0 && table(['Latest empty searches', 'Conversation'],
      empty_searches.map(search => [el('code', search.query), conversationLink(search.conversation)]))));
}

/** @param {Suggestion[]} tools */
function suggestions(tools) {
  const names = tools.map(tool => tool.name);
  return card('Worth making resident', el('small', 'most conversations below called these'), el('.columns',
    table(['Tool', '>Called in', '>Tokens'], tools.map(tool => [el('code', tool.name), `${tool.called} of ${tool.withheld}`, count(tool.tokens)])),
    el('.stack.tight',
      el('small', 'Resident tools need no search, but are in every prompt. In a Caddyfile, or as flags:'),
      el('pre', `resident ${names.join(' ')}`),
      el('pre', names.map(name => `--resident ${name}`).join(' ')))));
}

/** @param {Listing} c */
function saving(c) {
  if (c.saved === null && c.would_have_saved !== null) return [el('span.tag', 'would have'), dollars(c.would_have_saved)];
  return el(c.saved === null ? 'span.dim' : c.saved < 0 ? 'span.bad' : 'span.good', dollars(c.saved));
}

/** @param {Page} page @param {Record<string, string>} query */
function conversations(page, { older, ...query }) {
  const pages = el('.legend', older && link(query, '← Newest'), page.older > 0 && link({ ...query, older: String(page.older) }, 'Older →'));
  return card('Conversations', pages, table(
    ['Conversation', 'Last request', 'Model', '>Requests', '>Tools loaded', '>Misses', '>Cache rate', '>Cost', '>Saved (estimate)'],
    page.conversations.map(c => [
      conversationLink(c.id), when(c.time), [el('span.tag', c.model || c.provider), c.stand_down && el('span.tag.warn', words(c.stand_down))],
      count(c.requests), count(c.loaded.length), count(c.misses), percent(c.cache_rate), dollars(c.cost), saving(c)])));
}
