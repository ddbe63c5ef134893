// All of the memory: a bar of the parts of RSS.

// In the order of the parts. Free memory is amber, since it is often the finding.
const PART_COLORS = [
  '#3b78e0', '#e8a317', '#8b64c9', '#2aa198', '#d6609b', '#6fa83a', '#b0713c', '#8793a5', '#586274'
];
const NOTABLE_SHARE_OF_RSS = 0.01;

/** @param {ProcessData} process */
function showAccount(process) {
  const {look} = process;
  byId('account').hidden = !process.resident;
  byId('account-title').replaceChildren(...styledNodes(process.resident ?? ''));
  for (const id of ['account-remark', 'account-bar', 'account-parts']) byId(id).hidden = !look;
  if (!look) return;

  const parts = look.resident.slice(0, look.partCount)
                    .map((part, i) => ({...part, bytes: part.bytes ?? 0, color: PART_COLORS[i]}))
                    .filter(part => part.bytes > 0);
  const remarks =
      look.resident.slice(look.partCount)
          .filter(part => (part.bytes ?? 0) > NOTABLE_SHARE_OF_RSS * (look.rssBytes ?? 0))
          .map(part => `${part.title} ${formatSize(part.bytes ?? 0)}`);
  // The latest look may be older than the total.
  const total = formatAmount(process, 'size', look.rssBytes);
  if (process.hasCalls && !process.resident?.includes(total))
    remarks.unshift(`Parts of ${total} at ${formatTime(look.timeNs)}`);

  byId('account-remark').textContent = remarks.join(' · ');
  byId('account-bar').replaceChildren();
  byId('account-parts').replaceChildren();
  for (const part of parts) {
    const [piece, swatch] = [element('i', ''), element('i', 'swatch')];
    const entry =
        element('span', '', swatch, part.title, element('span', 'bold', formatSize(part.bytes)));
    piece.style.flexGrow = `${part.bytes}`;
    piece.style.background = swatch.style.background = part.color;
    piece.title = entry.title =
        `${part.title}, ${formatShare(part.bytes, look.rssBytes ?? 0)}: ${part.meaning}`;
    byId('account-bar').append(piece);
    byId('account-parts').append(entry);
  }
}
