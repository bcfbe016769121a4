//! Reads `#[net(..)]`, and says what to write where it is wrong.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, Ident, Path, Result, Token};

/// Which derive is reading.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    State,
    Effect,
    Input,
    Rpc,
    Synced,
}

/// What the attributes of one field ask for.
#[derive(Default)]
pub struct Attributes {
    pub local: bool,
    /// Fields of `Policy`, as `name: value`.
    pub policy: Vec<TokenStream>,
    pub blend: Option<TokenStream>,
    /// Assertions for the compiler, in which `F` is the field's type.
    pub checks: Vec<TokenStream>,
    /// The attributes read so far.
    seen: Vec<Ident>,
}

/// Pairs that contradict each other, and the way out.
const CONFLICTS: [(&str, &str, &str); 3] = [
    ("always_rollback", "never_rollback", "a field cannot be both: remove one"),
    ("step", "snap", "`snap` already sets the precision on the wire: remove `step`"),
    ("sum", "at_press", "a field is either a `sum` or the value `at_press`: remove one"),
];

impl Attributes {
    pub fn of_field(attributes: &[Attribute], role: Role) -> Result<Self> {
        let mut this = Self::default();
        for attribute in net(attributes) {
            attribute.parse_nested_meta(|meta| this.read(&meta, role))?;
        }
        for (first, second, message) in CONFLICTS {
            if let (Some(_), Some(second)) = (this.find(first), this.find(second)) {
                return Err(Error::new(second.span(), message));
            }
        }
        if this.local && this.seen.len() > 1 {
            let message = "a field that is never sent takes no other attribute: remove the others";
            return Err(Error::new(this.seen[1].span(), message));
        }
        Ok(this)
    }

    fn find(&self, name: &str) -> Option<&Ident> {
        self.seen.iter().find(|seen| *seen == name)
    }

    fn read(&mut self, meta: &ParseNestedMeta<'_>, role: Role) -> Result<()> {
        let key = meta.path.require_ident()?;
        let name = key.to_string();
        if self.find(&name).is_some() {
            return Err(meta.error(format!("`{name}` is given twice: remove one")));
        }
        self.seen.push(key.clone());
        match (name.as_str(), role) {
            ("step", _) | ("snap" | "tolerance", Role::State) => self.distance(meta, key)?,
            ("interpolate", Role::State) => self.interpolate(meta)?,
            ("to", Role::State) => self.audience(meta)?,
            ("to", Role::Synced) => {
                let who = meta.value().and_then(|value| value.parse::<Ident>());
                if !who.is_ok_and(|who| who == "owner") {
                    return Err(meta.error("a synced field goes to all observers, or `to = owner`"));
                }
                self.policy.push(quote!(to: __retick::Audience::Owner));
            }
            ("local", Role::State) => self.local = true,
            ("notify" | "rewind", Role::State) => self.policy.push(quote!(#key: true)),
            ("position", Role::State) => {
                let message = "a `position` is one to three floats, such as `[f32; 3]` or a vector";
                self.checks.push(quote_spanned! {key.span()=>
                    let shape = <F as ::retick::Field>::SHAPE;
                    assert!(matches!(shape.floats, 1..=3) && !shape.varies, #message);
                });
                self.policy.push(quote!(position: true));
            }
            ("always_rollback", Role::State) => {
                self.policy.push(quote!(rollback: __retick::Rollback::Always))
            }
            ("never_rollback", Role::State) => {
                self.policy.push(quote!(rollback: __retick::Rollback::Never))
            }
            ("sum", Role::Input) => {
                let message = "an option or an enum cannot be summed: use a plain number, with zero for nothing";
                self.checks.push(quote_spanned!(key.span()=> assert!(!<F as ::retick::Field>::SHAPE.varies, #message);));
                self.policy.push(quote!(gather: __retick::Gather::Sum));
            }
            ("at_press", Role::Input) => {
                self.policy.push(quote!(gather: __retick::Gather::AtPress))
            }
            (_, Role::State) => {
                return Err(meta.error(format!(
                    "a component's field has no attribute `{name}`: write `step = 0.01`, \
                     `snap = 0.01`, `tolerance = 0.01`, `interpolate`, `to = owner`, `notify`, `rewind`, `position`, \
                     `always_rollback`, `never_rollback` or `local`"
                )));
            }
            (_, Role::Effect) => {
                return Err(meta.error(format!(
                    "an effect's field has no attribute `{name}`: write `step = 0.01`"
                )));
            }
            (_, Role::Rpc) => {
                return Err(meta.error(format!(
                    "an RPC's field has no attribute `{name}`: write `step = 0.01`"
                )));
            }
            (_, Role::Synced) => {
                return Err(meta.error(format!(
                    "a synced field has no attribute `{name}`: write `step = 0.01` or `to = owner`"
                )));
            }
            (_, Role::Input) => {
                return Err(meta.error(format!(
                    "an input's field has no attribute `{name}`: \
                     write `step = 0.01`, `sum` or `at_press`"
                )));
            }
        }
        Ok(())
    }

    fn distance(&mut self, meta: &ParseNestedMeta<'_>, key: &Ident) -> Result<()> {
        let missing = |_| meta.error(format!("`{key}` needs a size: write `{key} = 0.01`"));
        let size: Expr = meta.value().map_err(missing)?.parse()?;
        let message = format!("`{key}` must be a finite number above zero, such as 0.01");
        let (span, size) = (size.span(), quote!(((#size) as f64)));
        self.checks.push(quote_spanned! {span=>
            assert!(#size.is_normal() && #size > 0.0, #message);
        });
        self.needs_floats(key.span(), &key.to_string());
        self.policy.push(quote!(#key: ::core::option::Option::Some #size));
        Ok(())
    }

    fn interpolate(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        let span = meta.path.span();
        let how: Option<Path> =
            if meta.input.peek(Token![=]) { Some(meta.value()?.parse()?) } else { None };
        let name = how.as_ref().map_or("linear".into(), |how| how.to_token_stream().to_string());
        self.blend = Some(match name.as_str() {
            "linear" | "angle" => {
                self.needs_floats(span, "interpolate");
                if name == "angle" { quote!(Angle) } else { quote!(Linear) }
            }
            "rotation" => {
                self.checks.push(quote_spanned! {span=>
                    assert!(
                        <F as ::retick::Field>::SHAPE.floats == 4,
                        "`rotation` is for quaternions: for radians write `interpolate = angle`"
                    );
                });
                quote!(Rotation)
            }
            _ => quote!(Custom(#how)),
        });
        Ok(())
    }

    fn audience(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        let message = "write `to = all`, `to = owner`, `to = others`, `to = predictors`, \
                       `to = server` or `to = group(0)`";
        let who = meta.value().and_then(|value| value.parse::<Ident>());
        let who = who.map_err(|_| meta.error(message))?;
        let audience = match who.to_string().as_str() {
            "all" => quote!(All),
            "owner" => quote!(Owner),
            "others" => quote!(Others),
            "predictors" => quote!(Predictors),
            "group" if meta.input.peek(syn::token::Paren) => {
                let content;
                syn::parenthesized!(content in meta.input);
                let group: Expr = content.parse()?;
                self.checks.push(quote_spanned! {group.span()=>
                    assert!(#group < ::retick::limits::GROUPS, "groups are numbered from 0 to 7");
                });
                quote!(Group(#group))
            }
            "server" => {
                self.local = true;
                return Ok(());
            }
            _ => return Err(Error::new(who.span(), message)),
        };
        self.policy.push(quote!(to: __retick::Audience::#audience));
        Ok(())
    }

    fn needs_floats(&mut self, span: Span, key: &str) {
        let message = format!("`{key}` acts on floats, and this field has none: remove it");
        self.checks.push(quote_spanned! {span=>
            assert!(<F as ::retick::Field>::SHAPE.floats > 0, #message);
        });
    }
}

/// The variant of `Home` that the attributes of a struct ask for, if any.
pub fn home(attributes: &[Attribute], role: Role) -> Result<Option<TokenStream>> {
    let mut home = None;
    for attribute in net(attributes) {
        attribute.parse_nested_meta(|meta| {
            let variant = match (meta.path.require_ident()?.to_string().as_str(), role) {
                ("local", Role::State) => quote!(Predictors),
                ("server", Role::State) => quote!(Server),
                ("client", Role::State) => quote!(Client),
                _ => return Err(meta.error("move this attribute to a field")),
            };
            match home.replace(variant) {
                Some(_) => Err(meta.error("write only one of `local`, `server` and `client`")),
                None => Ok(()),
            }
        })?;
    }
    Ok(home)
}

pub fn net(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("net"))
}
