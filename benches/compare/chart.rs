//! An SVG bar chart of ratios, in colours that read on light and dark pages alike.

const WIDTH: f64 = 760.0;
const BARS_LEFT: f64 = 320.0;
const BARS_WIDTH: f64 = 380.0;
const BARS_TOP: f64 = 44.0;
const ROW_HEIGHT: f64 = 26.0;
const INK: &str = "#737d88";
const AHEAD: &str = "#2f81f7";
const BEHIND: &str = "#d9730d";

pub fn render(bars: &[(String, f64)]) -> String {
    let title =
        "Millrace against the faster of Redis and Valkey, every write synced (longer is better)";
    let unit = BARS_WIDTH / bars.iter().map(|bar| bar.1).fold(1.0, f64::max);
    let bottom = BARS_TOP + ROW_HEIGHT * bars.len() as f64;
    let (height, level) = (bottom + 26.0, BARS_LEFT + unit);
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="{INK}">"#
        ),
        format!("<title>{title}</title>"),
        format!(r#"<text x="50%" y="22" text-anchor="middle" font-weight="600">{title}</text>"#),
    ];
    for (index, (name, ratio)) in bars.iter().enumerate() {
        let top = BARS_TOP + ROW_HEIGHT * index as f64;
        let (length, baseline) = (ratio * unit, top + 14.0);
        let (name_x, ratio_x) = (BARS_LEFT - 10.0, level.max(BARS_LEFT + length) + 6.0);
        let colour = if *ratio >= 1.0 { AHEAD } else { BEHIND };
        lines.extend([
            format!(r#"<text x="{name_x}" y="{baseline}" text-anchor="end">{name}</text>"#),
            format!(r#"<rect x="{BARS_LEFT}" y="{top}" width="{length:.1}" height="18" rx="2" fill="{colour}"/>"#),
            format!(r#"<text x="{ratio_x:.1}" y="{baseline}" font-weight="600">{ratio:.2}x</text>"#),
        ]);
    }
    let (line_top, caption_y) = (BARS_TOP - 6.0, bottom + 16.0);
    lines.extend([
        format!(
            r#"<path d="M{level:.1} {line_top}V{bottom}" stroke="{INK}" stroke-dasharray="3 3"/>"#
        ),
        format!(r#"<text x="{level:.1}" y="{caption_y}" text-anchor="middle">1x</text>"#),
        "</svg>\n".into(),
    ]);
    lines.join("\n")
}
