// @ts-check
// What the overview and a conversation both show of their totals.
/** @import {Causes, Saving, Summary, Usage} from '../types' */
import { card, compact, conversationLink, count, dollars, el, meter, percent, plural, words } from './dom.js';

/** @param {string} name @param {string} value @param {(string | false)[]} notes */
const figure = (name, value, notes, tone = 'plain') =>
  el('.card', el('span.dim', name), el(`strong.${value === 'unknown' ? 'dim' : tone}`, value), el('small', notes.filter(Boolean).join(' · ')));

/** @param {string} name @param {Saving} saving */
function savingFigure(name, { dollars: amount, share }) {
  const loss = (amount ?? share ?? 0) < 0;
  const note = share === null ? 'no estimate yet' : `${percent(Math.abs(share))} ${loss ? 'more' : 'less'} than going direct`;
  return figure(`${name} (estimate)`, amount === null ? percent(share) : dollars(amount), [note], loss ? 'bad' : 'good');
}

/** @param {Usage} usage */
export const promptTokens = ({ input, cache_read, cache_write }) => (input === null ? null : input + (cache_read ?? 0) + (cache_write ?? 0));

/** @param {Summary} s */
function formatHiddenRounds({ hidden_rounds: roundCount, hidden_rounds_per_request: rate, hidden_seconds: seconds, timed_hidden_rounds: timedCount }) {
  const text = plural(roundCount, 'hidden round');
  if (!rate) return text;
  const time = seconds === null ? '' : `, ${timedCount < roundCount ? 'at least ' : ''}${seconds.toFixed(1)} s in all`;
  return `${text} (${rate.toFixed(3)} per request${time})`;
}

/** @param {Summary} s */
export function figures(s) {
  const { billable, cache, price } = s.coverage;
  const observed = s.would_have_saved.estimates > 0;
  return el('.figures',
    figure('Cache rate', percent(s.cache_rate), [
      s.tokens.cache_read !== null && `${compact(s.tokens.cache_read)} of ${compact(promptTokens(s.tokens))} prompt tokens`,
      cache < billable && `no count for ${plural(billable - cache, 'request')}`]),
    figure('Cost', dollars(s.cost), [price < billable ? `no price or usage for ${plural(billable - price, 'request')}` : 'from reported usage']),
    (s.saved.estimates > 0 || !observed) && savingFigure('Saved', s.saved),
    observed && savingFigure('Would have saved', s.would_have_saved),
    figure('Requests', count(s.requests), [
      formatHiddenRounds(s), s.warm_ups > 0 && plural(s.warm_ups, 'warm-up'), s.failed > 0 && `${count(s.failed)} failed`]));
}

/** @param {Causes} causes @param {string} cause */
export const causeTitle = (causes, cause) => causes[cause]?.title ?? words(cause);

/** @param {Summary} s @param {Causes} causes @param {boolean} linked Whether to name the conversation of the latest. */
export function misses(s, causes, linked) {
  const losses = Object.entries(s.losses).sort(([, a], [, b]) => b.units - a.units);
  return card('Why the cache missed', el('small', 'costliest first'),
    losses.length === 0 && el('p.dim', s.cache_rate === null ? 'No cache counts were reported.' : 'No miss was recorded.'),
    el('.stack', losses.map(([cause, loss]) => el('.stack.tight',
      el('.heading',
        el('h3', causeTitle(causes, cause)),
        el('span', el('span.dim', `${plural(loss.misses, 'miss', 'misses')} · ${compact(loss.tokens)} tokens · `), loss.dollars === null ? 'price unknown' : dollars(loss.dollars))),
      meter([['extra', loss.units]], losses[0][1].units),
      el('small', causes[cause]?.advice,
        loss.where && el('span', ' Last at ', el('code', loss.where), '.'),
        linked && loss.conversation && el('span', ' See ', conversationLink(loss.conversation), '.'))))));
}
