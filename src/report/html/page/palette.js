// The flame graph's colours: a hue for each module, or in a comparison, red for more and blue for
// less.

// None is near red or yellow, which stand for growth and for a match.
const MODULE_HUES = [212, 162, 268, 28, 96, 318];

class Palette {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {Map<string, number>} */
    const uses = new Map();
    const {starts, items} = profile.stacks;
    const counts = new Int32Array(profile.frames.length);
    for (let i = 0; i < starts[profile.rowCount]; i++) counts[items[i]]++;
    profile.frames.forEach((frame, i) => {
      const {module} = profile.functions[frame.fn];
      if (module && counts[i] && !frame.isWrapper)
        uses.set(module, (uses.get(module) ?? 0) + counts[i]);
    });
    /** Those with a hue. The rest are grey. */
    this.modules =
        [...uses].sort((a, b) => b[1] - a[1]).slice(0, MODULE_HUES.length).map(use => use[0]);
  }

  /**
   * @param {number} hue
   * @param {number} strength 0 for grey, to 1
   * @param {number} shade from 0 to 1; tells neighbours apart
   */
  static color(hue, strength, shade = .5) {
    const isDark = document.documentElement.dataset.theme === 'dark';
    const lightness = isDark ? 22 + 9 * strength + 8 * shade : 92 - 9 * strength - 8 * shade;
    return strength ? `hsl(${hue} ${strength * (isDark ? 48 : 74)}% ${lightness}%)` :
                      `hsl(218 12% ${lightness}%)`;
  }

  /** @param {number} change from -1, all of it lost, to 1, all of it gained */
  static colorOfChange(change) {
    return Palette.color(change > 0 ? 2 : 212, Math.abs(change), Math.abs(change));
  }

  /** @param {Call} call */
  colorOf(call) {
    if (this.profile.data.isDifference) return Palette.colorOfChange(call.value / call.weight);
    const place = this.modules.indexOf(this.profile.functions[call.fn]?.module);
    return place < 0 ? Palette.color(0, 0) :
                       Palette.color(MODULE_HUES[place], 1, call.fn * .618 % 1);
  }

  /** @return {Array<[label: string, color: string]>} */
  legend() {
    if (!this.profile.data.isDifference)
      return this.modules.map((module, i) => [module, Palette.color(MODULE_HUES[i], 1, 1)]);
    return [
      ['more', Palette.colorOfChange(1)],
      ['less', Palette.colorOfChange(-1)],
      ['cancels out; width is gains plus losses', Palette.colorOfChange(0)],
    ];
  }
}
