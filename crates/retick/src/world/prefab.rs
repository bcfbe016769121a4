//! Templates of entities that are spawned together.

use super::builtin::Parent;
use super::schema::short_name;
use super::{Bundle, Entity, EntityMut, Schema};
use crate::State;
use std::any::TypeId;
use std::ops::Range;

/// A kind of object that is spawned from a [`Template`].
///
/// List it with [`Schema::prefab`], and spawn it with [`Sim::spawn_prefab`](crate::Sim::spawn_prefab)
/// or [`Caused::spawn_prefab`](crate::Caused::spawn_prefab).
///
/// ```
/// # use retick::*;
/// # #[derive(State, Clone, Default)] struct Base;
/// # #[derive(State, Clone, Default)] struct Barrel { angle: f32 }
/// struct Turret;
///
/// impl Prefab for Turret {
///     fn template() -> Template {
///         Template::new(Base).identity().piece(Template::new(Barrel::default()).identity())
///     }
/// }
/// ```
pub trait Prefab: 'static {
    /// What an instance starts as. It must be the same on every peer.
    fn template() -> Template;
}

type Furnish = Box<dyn Fn(EntityMut<'_>) + Send + Sync>;

/// An entity's components, the identities that it carries, and its children.
pub struct Template {
    register: fn(&mut Schema),
    furnish: Furnish,
    identities: u32,
    /// Each with whether it is a piece.
    children: Vec<(bool, Template)>,
}

impl Template {
    /// An entity that starts with these components.
    pub fn new<B: Bundle + Send + Sync>(components: B) -> Self {
        let furnish = Box::new(move |entity: EntityMut<'_>| _ = entity.insert(components.clone()));
        Self { register: B::register, furnish, identities: 0, children: Vec::new() }
    }

    /// Gives the entity one more [identity](crate::Identity).
    #[must_use]
    pub fn identity(self) -> Self {
        Self { identities: self.identities + 1, ..self }
    }

    /// Adds a child that is a piece, and so has its own share of the instance's ids.
    #[must_use]
    pub fn piece(mut self, child: Self) -> Self {
        self.children.push((true, child));
        self
    }

    /// Adds a child that is no piece. Its identities count as those of the nearest piece above it.
    #[must_use]
    pub fn child(mut self, child: Self) -> Self {
        self.children.push((false, child));
        self
    }
}

/// Says which entity of which prefab this one began as. Node zero is the root.
#[derive(State, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct PrefabNode {
    pub prefab: u32,
    pub node: u32,
}

/// A template as a list, in which each node is followed by its descendants.
pub(crate) struct Blueprint {
    pub id: TypeId,
    pub name: &'static str,
    pub nodes: Vec<Node>,
    /// The size of an instance's block of ids.
    pub identities: u32,
}

pub(crate) struct Node {
    furnish: Furnish,
    /// The parent's index, and this one's order among its children.
    parent: (usize, u32),
    pub identities: u32,
    /// For a piece, its share of the block.
    pub share: Option<Range<u32>>,
}

impl Blueprint {
    /// Also adds the components to `schema`.
    pub fn of<P: Prefab>(schema: &mut Schema) -> Self {
        schema.state::<PrefabNode>();
        let (mut nodes, mut waiting) = (Vec::new(), vec![((0, 0), 0, true, P::template())]);
        // By node, how many identities count as its own.
        let mut counts = Vec::new();
        while let Some((parent, above, is_piece, template)) = waiting.pop() {
            let (Template { register, furnish, identities, children }, at) =
                (template, nodes.len());
            let piece = if is_piece { at } else { above };
            register(schema);
            counts.push(0);
            counts[piece] += identities;
            nodes.push(Node { furnish, parent, identities, share: is_piece.then_some(0..0) });
            let children = children.into_iter().enumerate().rev();
            waiting.extend(children.map(|(n, (is, it))| ((at, n as u32 + 1), piece, is, it)));
        }
        let mut identities = 0;
        for (node, count) in nodes.iter_mut().zip(counts) {
            node.share = node.share.take().map(|_| identities..identities + count);
            identities += count;
        }
        Self { id: TypeId::of::<P>(), name: short_name::<P>(), nodes, identities }
    }

    /// A line for each node, for the handshake.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.nodes.iter().enumerate().map(|(at, Node { parent, identities, share, .. })| {
            let (name, role) = (self.name, if share.is_some() { "piece" } else { "child" });
            format!("prefab {name}.{at}: {role} of {}, {identities} identities", parent.0)
        })
    }
}

impl EntityMut<'_> {
    /// Makes this entity, which has just been spawned, the root of an instance.
    pub(super) fn build(self, prefab: u32) -> Self {
        let (scope, mut entities) = (self.scope, Vec::new());
        // A partial snapshot can bring any of them before the replay reaches their cause.
        let is_new = |entity| scope.get::<PrefabNode>(entity).is_none();
        let nodes = &scope.world.schema.prefabs[prefab as usize].nodes;
        for (node, it) in (0..).zip(nodes).filter(|_| scope.world.contains(self.id())) {
            let entity = match self.id() {
                root if node == 0 => root,
                root if root.is_counted() => scope.next_id().unwrap_or_default(),
                root => root.derived(scope.journal.terms.key.hash(&[root.to_bits(), node.into()])),
            };
            entities.push(entity);
            if is_new(entity) {
                let spawned = EntityMut::spawn(scope, entity, PrefabNode { prefab, node });
                if node > 0 {
                    let parent: Entity = entities[it.parent.0];
                    scope
                        .world
                        .set_parent(entity, Some(Parent { entity: parent, order: it.parent.1 }));
                    spawned.inherit(parent);
                }
                (it.furnish)(spawned);
            }
        }
        self
    }
}
