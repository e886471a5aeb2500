//! The view that takes the whole terminal and follows the server.

use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{self, Clear, ClearType, DisableLineWrap, EnableLineWrap};
use crossterm::{cursor, execute, queue};
use minreq::Method;
use tickwire::escaped;
use tickwire_load::interrupt_flag;

use super::{Args, text};
use crate::inspect::{Detail, Inspector, selector};
use crate::record;

/// How soon a signal is noticed.
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

/// Restores the terminal when it is dropped.
struct Screen;

impl Screen {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), terminal::EnterAlternateScreen, cursor::Hide, DisableLineWrap)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), EnableLineWrap, cursor::Show, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

struct View<'a> {
    inspector: &'a Inspector,
    args: &'a Args,
    lines: Vec<String>,
    /// The listed connections. The selection is an id, so it follows its connection when the order changes.
    ids: Vec<String>,
    selected: Option<String>,
    is_open: bool,
    last_detail: Option<(Detail, Instant)>,
    /// The outcome of the last action, or why the lines are out of date.
    notice: String,
}

impl View<'_> {
    fn refresh(&mut self) -> anyhow::Result<()> {
        match self.selected.as_ref().filter(|_| self.is_open) {
            Some(id) => {
                let detail = self.inspector.detail(id)?;
                let earlier = self.last_detail.as_ref().map(|(earlier, at)| (earlier, at.elapsed()));
                self.lines = text::detail(&detail, earlier);
                self.last_detail = Some((detail, Instant::now()));
            }
            None => {
                let list = self.inspector.list(self.args.find.as_deref(), self.args.limit)?;
                self.ids = list.connections.iter().map(|one| selector(&one.id).unwrap_or_default()).collect();
                (self.lines, self.last_detail) = (text::list(&list), None);
            }
        }
        Ok(())
    }

    fn position(&self) -> usize {
        self.ids.iter().position(|id| Some(id) == self.selected.as_ref()).unwrap_or(0)
    }

    fn select(&mut self, steps: isize) {
        let position = self.position().saturating_add_signed(steps).min(self.ids.len().saturating_sub(1));
        self.selected = self.ids.get(position).cloned();
    }

    /// Returns whether the lines need fetching again.
    fn on_key(&mut self, key: KeyCode) -> anyhow::Result<bool> {
        self.notice.clear();
        if !self.is_open {
            self.select(
                isize::from(matches!(key, KeyCode::Down | KeyCode::Char('j')))
                    - isize::from(matches!(key, KeyCode::Up | KeyCode::Char('k'))),
            );
        }
        let Some(id) = self.selected.as_deref() else { return Ok(false) };
        match key {
            KeyCode::Enter | KeyCode::Right => self.is_open = true,
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => self.is_open = false,
            KeyCode::Char('r') => {
                self.notice = self.inspector.trace(Method::Put, id).map(|_| format!("recording {id}"))?
            }
            KeyCode::Char('x') => {
                self.notice =
                    self.inspector.trace(Method::Delete, id).map(|_| format!("stopped recording {id}"))?
            }
            KeyCode::Char('w') => {
                let (trace, path) = (self.inspector.trace(Method::Get, id)?, record::default_name(id));
                record::create(&path)?.write_all(trace.as_bytes())?;
                self.notice = format!("written; draw it with: tickwire trace {}", path.display());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The list scrolls under its header to keep the selection in sight.
    fn draw(&self) -> io::Result<()> {
        let (mut out, rows) = (io::stdout().lock(), terminal::size()?.1.saturating_sub(2));
        let marked: Option<usize> = (!self.is_open).then(|| text::LIST_HEADER + self.position());
        let scroll = marked.map_or(0, |line| (line + 1).saturating_sub(rows.into()));
        for row in 0..rows {
            let line = usize::from(row) + if usize::from(row) < text::LIST_HEADER { 0 } else { scroll };
            let style = if marked == Some(line) { Attribute::Reverse } else { Attribute::Reset };
            let text = escaped(self.lines.get(line).map_or("", String::as_str));
            queue!(
                out,
                cursor::MoveTo(0, row),
                Clear(ClearType::UntilNewLine),
                SetAttribute(style),
                Print(text),
                SetAttribute(Attribute::Reset)
            )?;
        }
        let keys = if self.is_open { "Esc back" } else { "Up, Down select   Enter open" };
        queue!(
            out,
            cursor::MoveTo(0, rows),
            Clear(ClearType::FromCursorDown),
            Print(escaped(&self.notice)),
            cursor::MoveTo(0, rows + 1)
        )?;
        execute!(
            out,
            Print(format_args!("{keys}   r record   w write the trace   x stop recording   q quit"))
        )
    }
}

pub fn run(inspector: &Inspector, args: &Args, opened: Option<String>) -> anyhow::Result<()> {
    let (is_open, stop) = (opened.is_some(), interrupt_flag()?);
    let mut view = View {
        inspector,
        args,
        lines: Vec::new(),
        ids: Vec::new(),
        selected: opened,
        is_open,
        last_detail: None,
        notice: String::new(),
    };
    view.refresh()?;
    let (_screen, mut refreshed_at, mut has_failed) = (Screen::enter()?, Instant::now(), false);
    view.draw()?;
    while !stop.load(Ordering::Relaxed) {
        let event: Option<Event> = event::poll(SIGNAL_CHECK)?.then(event::read).transpose()?;
        let mut is_due = refreshed_at.elapsed() >= args.interval;
        if let Some(Event::Key(key)) = event {
            if key.code == KeyCode::Char('q')
                || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL)
            {
                break;
            }
            is_due |=
                view.on_key(key.code).map_err(|error| view.notice = format!("{error:#}")).unwrap_or(false);
        }
        // After an error the last figures stay, since they are what tells why a connection has ended.
        if is_due {
            match view.refresh() {
                Err(error) => (view.notice, has_failed) = (format!("{error:#}"), true),
                Ok(()) if std::mem::take(&mut has_failed) => view.notice.clear(),
                Ok(()) => {}
            }
            refreshed_at = Instant::now();
        }
        if is_due || event.is_some() {
            view.draw()?;
        }
    }
    Ok(())
}
