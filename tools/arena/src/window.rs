//! The window: it passes keys to a screen, and shows what the screen draws, 60 times a second.

use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use softbuffer::{Context, Surface};
use winit::application::ApplicationHandler;
use winit::dpi::LogicalSize;
use winit::event::{KeyEvent, WindowEvent};
use winit::event_loop::{ActiveEventLoop, ControlFlow, EventLoop};
use winit::window::{Window, WindowId};

use crate::draw::{self, Canvas};

const FRAME: Duration = Duration::from_micros(16_667);

pub trait Screen {
    /// Called in every frame, also while the window is hidden. Returns `false` to close it.
    fn update(&mut self) -> anyhow::Result<bool>;

    fn key(&mut self, event: &KeyEvent);

    fn draw(&self, canvas: &mut Canvas);
}

struct App<'a, S> {
    screen: &'a mut S,
    canvas: Canvas,
    surface: Option<Surface<Rc<Window>, Rc<Window>>>,
    next_frame: Instant,
    outcome: anyhow::Result<()>,
}

pub fn show(screen: &mut impl Screen) -> anyhow::Result<()> {
    let events = EventLoop::new().context("cannot open a window; `bots` and `verify` need none")?;
    let mut app =
        App { screen, canvas: Canvas::new()?, surface: None, next_frame: Instant::now(), outcome: Ok(()) };
    events.run_app(&mut app)?;
    app.outcome
}

/// Converts through text, because softbuffer's errors are not `Send` and `anyhow`'s must be.
fn graphics_error(error: softbuffer::SoftBufferError) -> anyhow::Error {
    anyhow!("cannot draw: {error}")
}

impl<S: Screen> App<'_, S> {
    fn open(&mut self, events: &ActiveEventLoop) -> anyhow::Result<bool> {
        let size = LogicalSize::new(draw::WIDTH, draw::HEIGHT);
        let attributes = Window::default_attributes().with_title("Tickwire Arena").with_inner_size(size);
        let window = Rc::new(events.create_window(attributes)?);
        let context = Context::new(window.clone()).map_err(graphics_error)?;
        self.surface = Some(Surface::new(&context, window).map_err(graphics_error)?);
        Ok(true)
    }

    fn paint(&mut self) -> anyhow::Result<bool> {
        let Some(surface) = &mut self.surface else { return Ok(true) };
        let size = surface.window().inner_size();
        let Some((width, height)) = NonZeroU32::new(size.width).zip(NonZeroU32::new(size.height)) else {
            return Ok(true);
        };
        surface.resize(width, height).map_err(graphics_error)?;
        self.canvas.begin(size.width, size.height)?;
        self.screen.draw(&mut self.canvas);
        let mut buffer = surface.buffer_mut().map_err(graphics_error)?;
        buffer.iter_mut().zip(self.canvas.pixels()).for_each(|(shown, drawn)| *shown = drawn);
        buffer.present().map_err(graphics_error).map(|()| true)
    }

    fn exit_unless(&mut self, events: &ActiveEventLoop, outcome: anyhow::Result<bool>) {
        if !matches!(outcome, Ok(true)) && !events.exiting() {
            self.outcome = outcome.map(drop);
            events.exit();
        }
    }
}

impl<S: Screen> ApplicationHandler for App<'_, S> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        let outcome = self.open(events);
        self.exit_unless(events, outcome);
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        match event {
            WindowEvent::CloseRequested => events.exit(),
            // Synthetic releases are kept, because they release the held keys when the window loses
            // focus.
            WindowEvent::KeyboardInput { event, is_synthetic, .. }
                if !(is_synthetic && event.state.is_pressed()) =>
            {
                self.screen.key(&event)
            }
            WindowEvent::RedrawRequested => {
                let outcome = self.paint();
                self.exit_unless(events, outcome);
            }
            _ => {}
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        if Instant::now() >= self.next_frame {
            self.next_frame = Instant::now().max(self.next_frame + FRAME);
            let outcome = self.screen.update();
            self.exit_unless(events, outcome);
            if let Some(surface) = &self.surface {
                surface.window().request_redraw();
            }
        }
        events.set_control_flow(ControlFlow::WaitUntil(self.next_frame));
    }
}
