//! The compiler's answers, over all the ways in which the sources see a header.

use cudagen_base::error::Result;
use cudagen_codegen::Ask;
use cudagen_cpp::interface::{HostAnswer, HostQuestion};
use std::collections::{BTreeMap, BTreeSet};

pub(crate) struct Interview<'a> {
    ask: Option<Ask<'a>>,
    /// The distinct answers to each question.
    answers: BTreeMap<HostQuestion, Vec<HostAnswer>>,
    /// The questions that did not compile for some source.
    unanswered: BTreeSet<HostQuestion>,
}

impl<'a> Interview<'a> {
    pub fn new(ask: Option<Ask<'a>>) -> Self {
        Self { ask, answers: BTreeMap::new(), unanswered: BTreeSet::new() }
    }

    /// Whether a compiler answers, so that a question without an answer is one that does not compile.
    pub fn has_compiler(&self) -> bool {
        self.ask.is_some()
    }

    pub fn ask(&mut self, questions: Vec<HostQuestion>) -> Result<()> {
        let Some(ask) = self.ask.filter(|_| !questions.is_empty()) else { return Ok(()) };
        let views = ask(&questions)?;
        for (index, question) in questions.into_iter().enumerate() {
            let mut distinct: Vec<_> = views.iter().filter_map(|view| view[index].clone()).collect();
            if distinct.len() < views.len() {
                self.unanswered.insert(question.clone());
            }
            distinct.dedup();
            self.answers.insert(question, distinct);
        }
        Ok(())
    }

    /// The answers to a question. There are several where the sources disagree.
    pub fn answers(&self, question: &HostQuestion) -> &[HostAnswer] {
        self.answers.get(question).map_or(&[], Vec::as_slice)
    }

    pub fn is_unanswered_somewhere(&self, question: &HostQuestion) -> bool {
        self.unanswered.contains(question)
    }

    /// Whether any source answers no to a question whose first word is yes or no.
    pub fn is_denied(&self, question: &HostQuestion) -> bool {
        self.answers(question).iter().any(|answer| answer.words().first() == Some(&0))
    }
}
