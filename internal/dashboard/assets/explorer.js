// @ts-check
// The context explorer: what the model saw of the tools, and what it was spared.
/** @import {Child, Surface, ToolCost} from '../types' */
import { card, count, el, legend, meter, percent, table } from './dom.js';

/** The most tools in a list. The filter reaches the rest. */
const MAX_ROWS = 300;

/** @param {ToolCost[]} tools */
const tokens = tools => tools.reduce((sum, tool) => sum + tool.tokens, 0);

/** @param {Surface} surface @param {string[]} loaded @param {Child} choices */
export function explorer(surface, loaded, choices) {
  const [resident, own, withheld] = [surface.resident ?? [], surface.own ?? [], surface.withheld ?? []];
  const index = Math.ceil(new TextEncoder().encode(surface.index).length / 4);
  const inView = tokens(resident) + tokens(own) + index;
  const catalog = tokens(resident) + tokens(withheld);
  const largest = [...resident, ...own, ...withheld].reduce((most, tool) => Math.max(most, tool.tokens), 0);
  const isLoaded = new Set(loaded);

  /** @param {ToolCost[]} tools @param {(tool: ToolCost) => string} kind */
  function list(tools, kind) {
    const rows = tools.toSorted((a, b) => Number(isLoaded.has(b.name)) - Number(isLoaded.has(a.name)) || b.tokens - a.tokens).slice(0, MAX_ROWS);
    const node = table(['Tool', '', '>Tokens'], rows.map(tool => [
      [el('code', tool.name), ' ', isLoaded.has(tool.name) && el('span.tag.load', 'loaded')], meter([[kind(tool), tool.tokens]], largest), count(tool.tokens)]));
    node.classList.add('short');
    if (tools.length > rows.length) node.append(el('small', `and ${count(tools.length - rows.length)} more`));
    return node;
  }

  const filter = Object.assign(/** @type {HTMLInputElement} */ (el('input')), { type: 'search', placeholder: 'Filter', ariaLabel: 'Filter the withheld tools' });
  const matches = el('div');
  const show = () => matches.replaceChildren(list(withheld.filter(tool => tool.name.toLowerCase().includes(filter.value.toLowerCase())), () => 'read'));
  filter.oninput = show;
  show();

  return card('Context explorer', choices || el('small', 'sizes at four bytes a token'), el('.stack',
    el('.stack.tight',
      el('p', 'The model starts with ', el('strong', `${count(inView)} tokens`), ` of tools and index instead of ${count(catalog)}`,
        inView < catalog && el('span.good', `: ${percent(1 - inView / catalog)} less`), `. Loading is ${surface.loading}.`),
      meter([['resident', tokens(resident)], ['own', tokens(own)], ['index', index], ['withheld', tokens(withheld)]], inView + tokens(withheld), '.meter.thick'),
      legend([['resident', `Resident ${count(tokens(resident))}`], ['own', `Proxy's tools ${count(tokens(own))}`], ['index', `Index ${count(index)}`], ['withheld', `Withheld ${count(tokens(withheld))}`]])),
    el('.columns',
      el('div', el('.heading.tall', el('h3', `In view (${count(resident.length + own.length)})`)), list([...resident, ...own], tool => (own.includes(tool) ? 'own' : 'resident'))),
      el('div', el('.heading.tall', el('h3', `Withheld (${count(withheld.length)})`), filter), matches)),
    el('.stack.tight', el('h3', 'The index, as the model reads it'), el('pre.short', surface.index))));
}
