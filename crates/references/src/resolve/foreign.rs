//! What is declared outside the workspace, and the little that is known of it by name.

use std::rc::Rc;

use lensfs_syntax::bindings::Ecosystem;

use super::values::{Value, Values};
use super::{Meaning, OtherMeanings, is_in};

/// Types that say nothing of a value.
const VAGUE: &str = "Any any AnyStr Callable Deref DerefMut Function Item ModuleType Object object \
    Output Self Target type Type";
/// Types that have the members of their first argument.
const TRANSPARENT: &str = "Annotated Arc Awaited Box ClassVar Cow Final MutexGuard NonNullable \
    Omit Optional Partial Pick Pin Rc Readonly Ref RefMut Required";
const SEQUENCES: &str = "Array BTreeSet Collection HashSet Iterable Iterator List ReadonlyArray \
    Sequence Set Vec VecDeque deque frozenset list set slice";
const MAPS: &str = "BTreeMap Dict HashMap Map Mapping MutableMapping dict map";
/// What `await`, `?` or `unwrap` takes the first argument out of.
const WRAPPERS: &str = "Awaitable Future Option Promise Result";
/// Other types that never lend the members of their arguments.
const OPAQUE: &str = "Mutex RefCell RwLock Tuple tuple";
/// Types that calling, or their `new`, makes one of.
const CONSTRUCTED: &str = "BTreeMap BTreeSet HashMap HashSet OsString PathBuf String Vec VecDeque \
    bytes dict frozenset int list set str tuple";

const PYTHON_BUILTINS: &str = "BaseException Exception KeyError OSError RuntimeError TypeError \
    ValueError bool bytearray bytes dict float frozenset int list object set str tuple type";
const GO_BUILTINS: &str = "bool byte error float32 float64 int int32 int64 rune string uint uint32 \
    uint64";
const RUST_PRELUDE: &str = "AsMut AsRef Box Clone Copy Default Drop Eq Extend Fn FnMut FnOnce From \
    FromIterator Into IntoIterator Iterator Option Ord PartialEq PartialOrd Result Send Sized \
    String Sync ToString TryFrom Vec bool char f32 f64 i8 i16 i32 i64 isize str u8 u16 u32 u64 usize";
const WEB_GLOBALS: &str = "AbortController Array ArrayBuffer Awaited Blob Buffer Date Error File \
    FormData Headers Iterable JSON Map Math NonNullable Number Object Omit Partial Pick Promise \
    ReadableStream Readonly ReadonlyArray Record Reflect RegExp Request Required Response Set \
    String Symbol TextDecoder TextEncoder TransformStream URL URLSearchParams Uint8Array WeakMap \
    WeakSet WritableStream";

#[derive(Clone, PartialEq)]
pub struct Foreign {
    /// The last part of its path.
    pub name: Rc<str>,
    arguments: Rc<[Values]>,
    form: ForeignForm,
}

#[derive(Clone, Copy, PartialEq)]
enum ForeignForm {
    Module,
    /// Anything that a module or a type has.
    Named,
    Instance,
}

impl Foreign {
    fn of(name: &str, form: ForeignForm) -> Value {
        Value::Foreign(Foreign { name: name.into(), arguments: Rc::new([]), form })
    }

    pub fn module(name: &str) -> Value {
        Foreign::of(name, ForeignForm::Module)
    }

    pub fn named(name: &str) -> Value {
        Foreign::of(name, ForeignForm::Named)
    }

    /// What a name that nothing binds is, if the language has it.
    pub fn builtin(ecosystem: Ecosystem, name: &str) -> Option<Value> {
        let names = match ecosystem {
            Ecosystem::EcmaScript if name == "console" => return Some(Foreign::module(name)),
            Ecosystem::EcmaScript => WEB_GLOBALS,
            Ecosystem::Go => GO_BUILTINS,
            Ecosystem::Python => PYTHON_BUILTINS,
            Ecosystem::Rust => RUST_PRELUDE,
        };
        is_in(names, name).then(|| Foreign::named(name))
    }

    fn is(&self, list: &str) -> bool {
        is_in(list, &self.name)
    }

    fn argument(&self, index: usize) -> Option<Values> {
        self.arguments.get(index).map(Values::instances)
    }

    pub fn instance(&self) -> Values {
        let found = match &*self.name {
            _ if self.form == ForeignForm::Instance => Some(Value::Foreign(self.clone()).into()),
            "Union" => Some(self.arguments.iter().map(Values::instances).collect()),
            "type" | "Type" => self.arguments.first().cloned(),
            _ if self.is(TRANSPARENT) => self.argument(0),
            _ if self.is(VAGUE) || self.form == ForeignForm::Module => None,
            _ => {
                Some(Value::Foreign(Foreign { form: ForeignForm::Instance, ..self.clone() }).into())
            }
        };
        found.unwrap_or_else(Values::unknown)
    }

    /// Gives a type its arguments, or indexes a value.
    pub fn apply(&self, arguments: impl FnOnce() -> Rc<[Values]>) -> Values {
        if self.form == ForeignForm::Instance {
            let element =
                if self.is(MAPS) || self.is("Record") { self.argument(1) } else { self.item() };
            return element.unwrap_or_else(Values::unknown);
        }
        let applied = Value::Foreign(Foreign { arguments: arguments(), ..self.clone() });
        // An alias may put its arguments in other places, though one of `Result` hardly does.
        let is_guess = !self.arguments.is_empty() && &*self.name != "Result";
        Values { all: vec![applied], is_guess }
    }

    pub fn item(&self) -> Option<Values> {
        self.argument(0).filter(|_| self.is(SEQUENCES))
    }

    pub fn nth(&self, index: usize) -> Option<Values> {
        if self.is("Tuple tuple") { self.argument(index) } else { self.item() }
    }

    pub fn unwrapped(&self) -> Option<Values> {
        self.argument(0).filter(|_| self.is(WRAPPERS))
    }

    /// What calling it gives.
    pub fn constructed(&self) -> Values {
        let is_known = self.form == ForeignForm::Named && self.is(CONSTRUCTED);
        if is_known { self.instance() } else { Values::unknown() }
    }

    /// What one of the usual methods gives.
    fn result(&self, method: &str, is_rust: bool) -> Option<Values> {
        let wrapped = |name: &str, inner: Values| {
            let (name, arguments) = (name.into(), Rc::from([inner]));
            Values::from(Value::Foreign(Foreign { name, arguments, form: ForeignForm::Instance }))
        };
        match method {
            "new" | "from" | "with_capacity" if self.form == ForeignForm::Named => {
                Some(self.constructed())
            }
            _ if self.form != ForeignForm::Instance => None,
            "unwrap" | "expect" => self.unwrapped(),
            "clone" => Some(self.instance()),
            "as_ref" | "as_mut" | "take" if self.is(WRAPPERS) => Some(self.instance()),
            "iter" | "iter_mut" | "into_iter" => Some(wrapped("Iterator", self.item()?)),
            "first" | "last" | "last_mut" | "next" | "pop" if is_rust => {
                Some(wrapped("Option", self.item()?))
            }
            "rev" | "skip" | "filter" | "peekable" | "cloned" | "copied" if self.is("Iterator") => {
                Some(self.instance())
            }
            "borrow" | "borrow_mut" if self.is("RefCell") => self.argument(0),
            _ => None,
        }
    }

    pub fn member(&self, word: &str, ecosystem: Ecosystem) -> Meaning {
        let is_dynamic = matches!(ecosystem, Ecosystem::EcmaScript | Ecosystem::Python);
        let is_type = self.name.starts_with(char::is_uppercase) || self.is(CONSTRUCTED);
        let lends = !self.arguments.is_empty()
            && ![SEQUENCES, MAPS, WRAPPERS, OPAQUE].iter().any(|list| self.is(list));
        let value = match (self.result(word, ecosystem == Ecosystem::Rust), self.form) {
            (Some(result), _) => Value::Returning(result.into()),
            (None, ForeignForm::Instance) => Value::Unknown,
            (None, _) => Foreign::named(word),
        };
        let mut meaning = Meaning { others: vec![value], ..Meaning::default() };
        match self.form {
            ForeignForm::Module => {}
            // A variable of another package, such as `sys.stdout`, may hold anything.
            ForeignForm::Named if is_dynamic && !is_type => meaning.open = OtherMeanings::Member,
            ForeignForm::Instance if lends => meaning.open = OtherMeanings::Member,
            ForeignForm::Named | ForeignForm::Instance => {
                meaning.foreign_owners.push(self.name.clone())
            }
        }
        meaning
    }
}
